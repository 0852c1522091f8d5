"""Figures of cleaning and of the transforms. Each comes with the table that it shows."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.qc import Pooled
from cytovi_workflow.ingest.record import Step
from cytovi_workflow.report.style import OKABE_ITO, panels, short

MOST_SAMPLES = 40
KEPT, REMOVED = "#9DB4C4", OKABE_ITO[5]
BINS = 60


def _outline(x: np.ndarray, low: np.ndarray | float, high: np.ndarray) -> np.ndarray:
    """The polygon between two step curves over the bin edges `x`."""
    xs, lows = np.repeat(x, 2)[1:-1], np.repeat(np.broadcast_to(low, high.shape), 2)
    return np.column_stack([np.r_[xs, xs[::-1]], np.r_[np.repeat(high, 2), lows[::-1]]])


def losses(steps: pd.DataFrame) -> tuple[Figure, pd.DataFrame]:
    removed = steps.pivot_table("removed", "sample", "step", "sum", fill_value=0, sort=False)
    events = steps.groupby("sample")["events_in"].max().clip(lower=1)
    percent = 100 * removed.div(events[removed.index], axis=0)
    shown = percent.loc[percent.sum(axis=1).nlargest(MOST_SAMPLES).index[::-1]]
    figure, (axes,) = panels(size=(6.5, 1.2 + 0.14 * len(shown)))
    left = np.zeros(len(shown))
    palette = dict(
        zip(["doublets", "no DNA", "dead", "unstable", "debris"], OKABE_ITO, strict=False)
    )
    others = cycle(OKABE_ITO[len(palette) :])
    for step in shown.columns[shown.any()]:
        colour = palette.get(step) or next(others)
        axes.barh(range(len(shown)), shown[step], left=left, color=colour, label=step)
        left = left + shown[step].to_numpy()
    axes.set_yticks(range(len(shown)), [short(name, 40) for name in shown.index], fontsize=6)
    axes.set(xlabel="events removed (%)", xlim=(0, max(1.05 * left.max(), 1)))
    axes.set_ylim(-0.6, len(shown) - 0.4)
    figure.legend(loc="outside right upper", frameon=False)
    return figure, percent.reset_index()


def step_ridges(steps: Mapping[str, Step]) -> tuple[Figure, pd.DataFrame]:
    """One step's histogram in the samples that lost most to it, a panel per kind of signal."""
    drawn = [(name, step, step.histogram) for name, step in steps.items() if step.histogram]
    drawn = sorted(drawn, key=lambda item: item[1].events_out / item[1].events_in)[:MOST_SAMPLES]
    signals = sorted({histogram.axis for _, _, histogram in drawn})
    figure, grid = panels(len(signals), size=(5.5, 1 + 0.2 * len(drawn)))
    tables = []
    for axes, signal in zip(grid, signals, strict=True):
        labels: list[str] = []
        for name, step, histogram in drawn[::-1]:
            if histogram.axis != signal:
                continue
            kept, removed = np.array(histogram.kept), np.array(histogram.removed)
            edges = np.linspace(histogram.low, histogram.high, len(kept) + 1)
            # Square roots keep a few per cent of events visible.
            total = np.sqrt((kept + removed) / (kept + removed).max()) * 0.9
            middle = len(labels) + total * kept / np.maximum(kept + removed, 1)
            shapes = [
                _outline(edges, len(labels), middle),
                _outline(edges, middle, len(labels) + total),
            ]
            axes.add_collection(PolyCollection(shapes, facecolors=[KEPT, REMOVED], linewidths=0))
            labels.append(f"{short(name, 40)}  {1 - step.events_out / step.events_in:.1%}")
            columns = {"signal": signal, "from": edges[:-1], "kept": kept, "removed": removed}
            tables.append(pd.DataFrame({"sample": name} | columns))
        axes.autoscale_view()
        axes.set_yticks(np.arange(len(labels)) + 0.3, labels, fontsize=6)
        axes.set(xlabel=signal, ylim=(-0.1, len(labels)))
    return figure, pd.concat(tables)


def marker_histograms(
    pooled: Pooled, constants: Mapping[tuple[str, str], float]
) -> tuple[Figure, pd.DataFrame]:
    """All on one pair of axes, because hundreds of subplots take minutes to lay out."""
    columns = min(len(pooled), 6 if len(pooled) <= 60 else 10)
    rows = -(-len(pooled) // columns)
    figure, (axes,) = panels(size=(1.45 * columns + 0.2, 0.9 * rows + 0.2))
    is_mixed = len({technology for technology, _ in pooled}) > 1
    shapes: dict[str, list[np.ndarray]] = {"used": [], "constant": []}
    tables = []
    for index, ((technology, marker), (raw, used)) in enumerate(pooled.items()):
        left, bottom = index % columns, -(index // columns)
        scales = {"used": used}
        title = f"{short(marker, 18)}{f' ({technology})' if is_mixed else ''}"
        if np.isfinite(constant := constants.get((technology, marker), np.nan)):
            scales["constant"] = {"method": "arcsinh", "cofactor": constant}
            title += f"\ncofactor {used['cofactor']:g}"
        axes.text(left + 0.45, bottom + 0.95, title, ha="center", va="top", fontsize=6)
        for kind, transform in scales.items():
            values = transforms.apply(raw, transform).astype(float)
            low, high = np.quantile(values, [0.001, 0.999]).tolist()
            counts, edges = np.histogram(values, BINS, (low, high))
            height = bottom + 0.65 * np.sqrt(counts / max(int(counts.max()), 1))
            shapes[kind].append(_outline(left + np.linspace(0, 0.9, BINS + 1), bottom, height))
            names = {"technology": technology, "marker": marker, "scale": kind}
            tables.append(pd.DataFrame(names | {"from": edges[:-1], "events": counts}))
    axes.add_collection(PolyCollection(shapes["used"], facecolors=KEPT, linewidths=0))
    axes.add_collection(
        PolyCollection(shapes["constant"], facecolors="none", edgecolors=REMOVED, linewidths=0.5)
    )
    axes.set(xlim=(-0.05, columns), ylim=(0.95 - rows, 1))
    axes.set_axis_off()
    return figure, pd.concat(tables)
