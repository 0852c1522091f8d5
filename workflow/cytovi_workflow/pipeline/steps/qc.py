"""Tables and figures of what ingest did to every sample."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.core.memory import without_collection
from cytovi_workflow.formats.store import mapped_events, read_record
from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.mass.tables import bead_table, yield_table
from cytovi_workflow.ingest.planning.cofactors import CONSTANTS
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import input as summary
from cytovi_workflow.report.sections import input_figures as figures
from cytovi_workflow.report.sections import mass, spectra
from cytovi_workflow.report.sections.input_losses import describe_losses
from cytovi_workflow.sheets.tables import write_table


@without_collection()
def run(
    events: list[Path],
    names: list[str],
    tables: Path,
    section: Path,
) -> None:
    records = {
        name: Record.model_validate_json(read_record(path))
        for name, path in zip(names, events, strict=True)
    }
    pooled = qc.pool_markers(events)
    cofactors = pd.DataFrame(
        [
            (technology, marker, used["cofactor"], CONSTANTS[technology])
            for (technology, marker), (_, used) in pooled.items()
            if "cofactor" in used
        ],
        columns=["technology", "marker", "used", "constant"],
    )
    beaten = {(t, marker): usual for t, marker, used, usual in cofactors.values if used != usual}
    gates = qc.gate_table(records)

    tables.mkdir()
    write_table(qc.sample_table(records), tables / "samples.tsv")
    write_table(qc.step_table(records), tables / "cleaning.tsv")
    write_table(qc.channel_table(records), tables / "channels.tsv")
    write_table(cofactors, tables / "cofactors.tsv")
    for name, table in [("beads", bead_table(records)), ("barcodes", yield_table(records))]:
        if len(table):
            write_table(table, tables / f"{name}.tsv")
    for name, matrix in qc.matrices(records).items():
        header, *rows = matrix.rows()
        write_table(pd.DataFrame(rows, columns=header), tables / f"{name}.tsv")
    with Section(section, "Input and cleaning") as page:
        summary.describe_channels(page, records)
        summary.describe_cleaning(page, records)
        describe_losses(page, records)
        spectra.describe_controls(page, records)
        stores = dict(zip(names, events, strict=True))
        opened = ((name, mapped_events(stores[name])) for name in spectra.searched(records))
        spectra.describe_leftovers(
            page, ((name, e.header.markers, e.header.transforms, e.values) for name, e in opened)
        )
        mass.describe_beads(page, records)
        mass.describe_barcodes(page, records)
        mass.describe_spillover(page, records)
        if len(gates):
            write_table(gates, tables / "gates.tsv")
            summary.describe_gates(page, gates, names)
        if pooled:
            page.figure(
                "transforms",
                *figures.marker_histograms(pooled, beaten),
                "Each marker as transformed (grey) and, where its cofactor is another, under the "
                "technology's constant (orange). The heights are on a square-root scale.",
            )
