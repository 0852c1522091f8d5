"""Write a simulated specimen as an instrument would, with its truth beside it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.formats.fcs.write import write_fcs
from cytovi_workflow.simulate.cohort import Cohort, SimulatedCells
from cytovi_workflow.simulate.design import Specimen
from cytovi_workflow.simulate.instruments import ARTEFACTS, EVENTS_PER_SECOND, acquire, layout
from cytovi_workflow.simulate.tissue import stream


def _truth(cells: SimulatedCells, artefact: np.ndarray, markers: list[str] | None) -> pd.DataFrame:
    table = pd.DataFrame(
        {"population": cells.population, "artefact": pd.Categorical.from_codes(artefact, ARTEFACTS)}
    )
    if markers is None:
        return table
    values = np.column_stack([cells.pseudotime.astype(np.float32), cells.scatter, cells.truth])
    return table.join(pd.DataFrame(values, columns=["pseudotime", "FSC-A", "SSC-A", *markers]))


def _write_fcs(
    cohort: Cohort, specimen: Specimen, file: Path
) -> Iterator[tuple[SimulatedCells, np.ndarray]]:
    random = stream(cohort.settings.seed, "instrument", specimen.sample)
    channels = layout(specimen.technology, cohort.markers(specimen))
    values = np.empty((cohort.n_events(specimen), len(channels.detectors)), np.float32)
    values[:, -1] = random.exponential(1000 / EVENTS_PER_SECOND, len(values)).cumsum()
    start = 0
    for cells in cohort.draw(specimen):
        recorded, artefact = acquire(specimen.technology, cells, cohort.settings.artefacts, random)
        values[start : start + len(recorded), :-1] = recorded
        start += len(recorded)
        yield cells, artefact
    write_fcs(file, values, channels.detectors, channels.markers, channels.keywords)


def _write_h5ad(
    cohort: Cohort, specimen: Specimen, file: Path
) -> Iterator[tuple[SimulatedCells, np.ndarray]]:
    import anndata

    from cytovi_workflow.simulate.citeseq import expected_rna, sequence

    random = stream(cohort.settings.seed, "instrument", specimen.sample)
    parts = []
    for cells in cohort.draw(specimen):
        rna = expected_rna(cells, cohort.tissue, cohort.settings.seed)
        parts.append(sequence(cells, cohort.markers(specimen), rna, random))
        yield cells, np.zeros(len(rna), int)
    anndata.concat(parts, index_unique="-").write_h5ad(file)


def write_specimen(
    cohort: Cohort, specimen: Specimen, file: Path, labels: Path | None, truth: Path | None
) -> None:
    # A writer yields each chunk of cells with its artefacts, and only their truth is kept.
    writer = _write_h5ad if specimen.technology == "citeseq" else _write_fcs
    markers = cohort.tissue.markers if truth else None
    chunks = [
        _truth(cells, artefact, markers) for cells, artefact in writer(cohort, specimen, file)
    ]
    table = pd.concat(chunks, ignore_index=True)
    if labels:
        label = table["population"].astype(str).where(table["artefact"] == "none", "unlabelled")
        label.rename("label").to_csv(labels, index=False)
    if truth:
        table.to_parquet(truth)
