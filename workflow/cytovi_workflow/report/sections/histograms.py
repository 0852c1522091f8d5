"""Each marker's histogram per batch, before and after correction."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import add_legend
from cytovi_workflow.report.sections.distances import FEWEST_CELLS
from cytovi_workflow.report.style import OKABE_ITO, panels, short

BINS = 60
SMOOTHING_BINS = 1
COLUMNS = 6
MARKERS_PER_FIGURE = 48
# Within a marker's unit square: each stage's baseline, then the curves' height and width.
BASELINES = {"before": 0.48, "after": 0.13}
HEIGHT, WIDTH = 0.32, 0.88


def histogram_table(
    cells: PlottedCells, groups: Mapping[str, np.ndarray], markers: Sequence[str], kind: str
) -> pd.DataFrame:
    """A row per marker, stage and group: the share of its measured cells in each of equal bins."""
    names, shares = [], []
    first_bin, columns = np.zeros(len(cells), int), list(map(cells.markers.index, markers))
    for number, rows in enumerate(groups.values()):
        first_bin[rows] = number * BINS
    by_marker = (np.ascontiguousarray(x[:, columns].T) for x in (cells.before, cells.after))
    for marker, before, after in zip(markers, *by_marker, strict=True):
        measured = np.flatnonzero(~np.isnan(before))
        stages = {"before": before.take(measured), "after": after.take(measured)}
        low, high = np.quantile(np.sort([*stages.values()], None), [0.001, 0.999]).tolist()
        high = high if high > low else low + 1
        for stage, values in stages.items():
            bins = ((values - low) * (BINS / (high - low))).clip(0, BINS - 1).astype(int)
            counts = np.bincount(bins + first_bin[measured], minlength=len(groups) * BINS)
            for name, own in zip(groups, counts.reshape(-1, BINS), strict=True):
                if own.sum() >= FEWEST_CELLS:
                    names.append((marker, stage, name, low, high))
                    shares.append(own / own.sum())
    return pd.DataFrame(names, columns=["marker", "stage", kind, "from", "to"]).join(
        pd.DataFrame(np.round(shares, 5), columns=[f"bin_{n + 1}" for n in range(BINS)])
    )


def histograms(
    table: pd.DataFrame, flags: pd.Series, kind: str, palette: Mapping[str, str]
) -> Figure:
    """All on one pair of axes, because hundreds of subplots take minutes to lay out."""
    by_marker = table.groupby("marker", sort=False)
    columns = min(COLUMNS, len(by_marker))
    rows = -(-len(by_marker) // columns)
    figure, (axes,) = panels(size=(1.55 * columns + 0.4, 1.35 * rows + 0.1))
    lines, colours, baselines = [], [], []
    for index, (marker, curves) in enumerate(by_marker):
        left, bottom = index % columns, -(index // columns)
        x = left + np.linspace(0, WIDTH, BINS)
        # Square roots keep a small positive peak visible beside the negative one.
        heights = np.sqrt(gaussian_filter1d(curves.iloc[:, -BINS:].to_numpy(), SMOOTHING_BINS))
        heights *= HEIGHT / heights.max()
        heights += bottom + curves["stage"].map(BASELINES).to_numpy()[:, None]
        lines += [np.column_stack([x, y]) for y in heights]
        colours += [palette[name] for name in curves[kind]]
        baselines += [[(x[0], bottom + y), (x[-1], bottom + y)] for y in BASELINES.values()]

        flag = {"color": OKABE_ITO[5], "weight": "bold"} if flags[marker] else {}
        title = f"{short(marker, 18)}{' (!)' if flag else ''}"
        axes.text(left + WIDTH / 2, bottom + 0.84, title, ha="center", in_layout=False, **flag)
        for at, side, end in [(x[0], "left", "from"), (x[-1], "right", "to")]:
            text = np.format_float_positional(curves[end].iloc[0], 3, fractional=False, trim="-")
            axes.text(at, bottom + 0.04, text, ha=side, size=6, color="0.35", in_layout=False)
        if left == 0:
            for stage, y in BASELINES.items():
                axes.text(-0.1, bottom + y + HEIGHT / 2, stage, rotation=90, va="center", size=6.5)
    axes.add_collection(LineCollection(baselines, colors="0.7", linewidths=0.4))
    is_crowded = len(palette) > 10
    axes.add_collection(
        LineCollection(lines, colors=colours, lw=0.4 if is_crowded else 0.9, rasterized=is_crowded)
    )
    axes.set(xlim=(-0.14, columns), ylim=(1 - rows, 1))
    axes.set_axis_off()
    add_legend(figure, palette, kind)
    return figure
