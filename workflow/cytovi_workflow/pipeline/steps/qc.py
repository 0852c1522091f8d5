"""Tables and figures of what ingest did to every sample."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.formats.store import read_record
from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.cofactors import estimate_cofactor
from cytovi_workflow.ingest.record import Record
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import input as summary
from cytovi_workflow.report.sections import input_figures as figures
from cytovi_workflow.sheets.tables import write_table


def run(events: list[Path], names: list[str], tables: Path, section: Path) -> None:
    records = {
        name: Record.model_validate_json(read_record(path))
        for name, path in zip(names, events, strict=True)
    }
    pooled = qc.pool_markers(events)
    estimates = {
        key: estimate_cofactor(raw)
        for key, (raw, used) in pooled.items()
        if used["method"] != "none"
    }
    cofactors = pd.DataFrame(
        [(*key, pooled[key][1].get("cofactor"), estimate) for key, estimate in estimates.items()],
        columns=["technology", "marker", "used", "cofactor"],
    )
    gates = qc.gate_table(records)

    tables.mkdir()
    write_table(qc.sample_table(records), tables / "samples.tsv")
    write_table(qc.step_table(records), tables / "cleaning.tsv")
    write_table(qc.channel_table(records), tables / "channels.tsv")
    write_table(cofactors, tables / "cofactors.tsv")
    with Section(section, "Input and cleaning") as page:
        summary.describe_channels(page, records)
        summary.describe_cleaning(page, records)
        if len(gates):
            write_table(gates, tables / "gates.tsv")
            summary.describe_gates(page, gates)
        if pooled:
            page.figure(
                "transforms",
                *figures.marker_histograms(pooled, estimates),
                "Each marker as transformed (grey), and with its estimated cofactor (orange), on a "
                "square-root scale. The estimates are in qc/cofactors.tsv and were not applied.",
            )
