"""The report on unmixing and compensation: what the controls gave, and errors that are left."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cytovi_workflow.core.errors import some
from cytovi_workflow.ingest import qc, transforms
from cytovi_workflow.ingest.cleaning.signals import thinned
from cytovi_workflow.ingest.controls.leftover import find_leftovers
from cytovi_workflow.ingest.controls.matrix import Matrix
from cytovi_workflow.report import plots, style
from cytovi_workflow.report.section import Section

MOST_FILES, EVENTS_PER_FILE, MOST_PAIRS = 60, 8000, 8
Searched = tuple[str, Sequence[str], Sequence[transforms.Description], np.ndarray]
"""A sample's name, its markers, their transforms, and its transformed events."""


def describe_controls(section: Section, records: qc.Records) -> None:
    matrices = {name: own for name, own in qc.matrices(records).items() if own.findings}
    if not matrices:
        return
    rows = [
        {"matrix": name} | finding.model_dump(exclude={"spreading"})
        for name, matrix in matrices.items()
        for finding in matrix.findings
    ]
    section.method(
        "Each dye's spectrum was taken from its single-stained control, as the difference between "
        "the positive events with the least autofluorescence and negative events of like scatter."
    )
    if not all(matrix.unmixes for matrix in matrices.values()):
        section.method(
            "For compensation, a dye that dominated its control's main scatter gate had its spill "
            "set to the robust slope there, unless a detector was given to autofluorescence."
        )
    section.table(
        "controls",
        pd.DataFrame(rows),
        "Each control's positive events that were used, their signal, and their distance from the "
        "unstained events in standard deviations.",
    )
    name, first = next(iter(matrices.items()))
    _draw_matrix(section, first, f" This is {name}." * (len(matrices) > 1))


def _draw_matrix(section: Section, matrix: Matrix, which: str) -> None:
    stained = [matrix.dyes.index(finding.dye) for finding in matrix.findings]
    rows = list(range(len(matrix.dyes))) if matrix.unmixes else stained
    rows.sort(key=lambda row: np.argmax(matrix.spectra[row]))
    labels = list(map(matrix.label, range(len(matrix.dyes))))

    def draw(name: str, table: pd.DataFrame, unit: str, top: float, caption: str) -> None:
        table = table.rename_axis("dye")
        figure = plots.heatmap(table, unit, limits=(0, top))
        section.figure(name, figure, table.reset_index(), caption + which)

    spectra = pd.DataFrame(matrix.spectra, labels, matrix.detectors).iloc[rows]
    caption = "Each dye's signal in every detector, relative to its own detector."
    draw("spectra", spectra, "share of the peak", 1, caption)
    similarity = pd.DataFrame(matrix.similarity, labels, labels).iloc[rows, rows]
    caption = "How alike the spectra are. Two dyes above 0.98 can hardly be told apart."
    draw("similarity", similarity, "cosine", 1, caption)
    spreading = pd.DataFrame([finding.spreading for finding in matrix.findings], stained)
    rows = [row for row in rows if row in stained]
    spreading = spreading.loc[rows, rows].rename(
        index=labels.__getitem__, columns=labels.__getitem__
    )
    caption = (
        "The noise that the dye of each row adds to the marker of each column: the added standard "
        "deviation, over the square root of the dye's signal."
    )
    draw("spreading", spreading, "spreading", np.ceil(np.quantile(spreading, 0.99)) or 1, caption)


def _pairs_figure(cells: dict[tuple[str, str], pd.DataFrame]) -> Figure:
    figure, grid = style.panels(len(cells), size=(2.4, 2.3))
    for axes, ((source, target), table) in zip(grid, cells.items(), strict=True):
        plots.dots(axes, table[["x", "y"]].to_numpy(), "0.25", 1.5)
        axes.axhline(0, color=style.OKABE_ITO[0], lw=0.8)
        title = style.short(table["sample"].iloc[0])
        axes.set(xlabel=style.short(source), ylabel=style.short(target), title=title)
    return figure


def searched(records: qc.Records) -> list[str]:
    """Files from all over the sheet, of fluorescence."""
    names = [name for name, own in records.items() if own.technology in ("flow", "spectral")]
    return names[:: len(names) // (MOST_FILES + 1) + 1]


def describe_leftovers(section: Section, files: Iterable[Searched]) -> None:
    found, n_files = defaultdict(list), 0
    cells: dict[tuple[str, str], dict[str, Any]] = {}
    for name, markers, scales, values in files:
        # What came transformed cannot be put back on the linear scale that spill follows.
        known = [n for n, scale in enumerate(scales) if scale["method"] != "none"]
        if len(known) < 2 or not len(values):
            continue
        values, n_files = np.array(thinned(values, EVENTS_PER_FILE)), n_files + 1
        linear = np.array([transforms.invert(values[:, n], scales[n]) for n in known]).T
        for source, target, share in find_leftovers(linear):
            x, y = known[source], known[target]
            found[markers[x], markers[y], share > 0].append((name, share))
            table = {"sample": name, "x": values[:, x], "y": values[:, y]}
            cells.setdefault((markers[x], markers[y]), table)
    if not found:
        if n_files:
            section.note(f"No error of compensation or unmixing was found in {n_files} files.")
        return
    errors = pd.DataFrame(
        {
            "source": source,
            "target": target,
            "error": "too little removed" if is_under else "too much removed",
            "percent_of_source": round(100 * np.median([share for _, share in seen]), 1),
            "files": len(seen),
            "samples": some(name for name, _ in seen),
        }
        for (source, target, is_under), seen in found.items()
    ).sort_values("files", ascending=False, kind="stable")
    worst = errors.head(MOST_PAIRS)
    listed = "; ".join(
        f"{row.source} into {row.target} ({row.percent_of_source:+g}%, in {row.files} of {n_files} "
        "files)"
        for row in worst.head(4).itertuples()
    )
    section.caution(f"Compensation or unmixing looks wrong: {listed}. See the Input tab.")
    section.table(
        "compensation_errors",
        errors,
        "Pairs in which the target follows the source's signal too exactly to be biology.",
    )
    pairs = zip(worst["source"], worst["target"], strict=True)
    drawn = {pair: pd.DataFrame(cells[pair]) for pair in pairs}
    section.figure(
        "compensation_pairs",
        _pairs_figure(drawn),
        pd.concat(drawn, names=["source", "target", None]).reset_index([0, 1]),
        "Each suspect pair in one sample, as transformed. Bright cells that sink below the line "
        "are over-compensated, and a narrow diagonal above it is spill that was left in.",
    )
