"""What default cleaning removes from public sets, as they are and with faults planted in them.

CYTOVI_TEST_DATA=... python benchmarks/cleaning_quality.py [sets] [doublets] [flow] [workspace]
"""

import os
import sys
from pathlib import Path

import cleaning_faults as faults
import numpy as np
import pandas as pd

from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.cleaning.losses import on_populations
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import IngestSettings, Request, read_marker_sheet
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.sheets.samples import read_samples

SEEDS = range(3)
NOT_COHORTS = ("aurora_ilt", "cytof_barcodes")
"""They need unmixing or debarcoding first."""
MASS_FILES = [
    "himc_pbmc/fcs/Plate3.fcs",
    "krieg_pd1/fcs/Data23_Panel3_base_HD1.fcs",
    "cytonorm_ptlg/fcs/Gates_PTLG021_Unstim_Control_1.fcs",
    "fcs_corpus/cytofkit/130515_C2_stim_CD19-.fcs",
    "rapid_gbm/fcs/K01.fcs",
    "fcs_corpus/cytofqc/raw_cytof.fcs",
    "cytof_beads/fcs/run1_early.fcs",
    "metacyto_panels/fcs/11059_cells_found.573523.fcs",
]
FLOW_FILES = [
    "flowsom_68983/fcs/68983.fcs",
    "nilsson_rare/fcs/Nilsson_rare.fcs",
    "infinityflow_lung/fcs/Plate1_Specimen_001_B12_B12_024.fcs",
]


def show(title: str, rows: list[dict[str, object]], by: list[str]) -> None:
    table = pd.DataFrame(rows).groupby(by, sort=False).mean()
    print(f"\n{title} (%, mean of {len(SEEDS)} seeds)\n{(100 * table).round(1).to_string()}")


def sets(data: Path) -> None:
    for sheet in sorted(data.glob("*/samples.tsv")):
        if sheet.parent.name in NOT_COHORTS:
            continue
        markers = next(map(str, sheet.parent.glob("markers.csv")), None)
        settings, samples = IngestSettings(rows=read_marker_sheet(markers)), read_samples(sheet)
        plans = plan_cohort({sample.name: settings.request(sample) for sample in samples}).samples
        records, worst = {}, ("none", 0.0)
        for sample in samples:
            events, records[sample.name] = ingest_sample(
                settings.request(sample), plans[sample.name]
            )
            if sample.labels:
                labels = pd.read_csv(sample.labels)["label"]
                gates = labels.value_counts().drop("unlabelled", errors="ignore")
                lost = (
                    1 - labels[events.event].value_counts().reindex(gates.index).fillna(0) / gates
                )
                worst = max([worst, *lost[gates >= 100].items()], key=lambda gate: gate[1])
        table = qc.sample_table(records)
        shares = qc.step_table(records).groupby("step")["removed"].sum()
        shares /= table["events_in_file"].sum()
        steps = ", ".join(f"{step} {share:.1%}" for step, share in shares.items() if share >= 5e-4)
        named = on_populations(records).query("sample == ''").drop_duplicates("step")
        print(
            f"{sheet.parent.name}: {shares.sum():.1%}; {steps};",
            f"worst file {1 - table['share_kept'].min():.1%};",
            f"worst gate {worst[0]} {worst[1]:.1%}; falls on {named.values[:, :2].tolist()}",
        )


def doublets(data: Path) -> None:
    """The others are the events that cleaning keeps of the file as it is."""
    rows = []
    for path in MASS_FILES:
        tube = faults.Tube.read(data / path)
        kept = ~faults.removed(tube, unstable=False)
        own = 1 - kept.sum() / (~faults.removed(tube, unstable=False, doublets=False)).sum()
        for seed in SEEDS:
            rng, row = np.random.default_rng(seed), {"file": path[:24], "as it is": own}
            for longer in (1.7, 1.3):
                planted = faults.with_doublets(tube, rng, longer, np.flatnonzero(kept))
                gone = faults.removed(planted, unstable=False)
                row[f"caught x{longer}"] = gone[len(kept) :].mean()
                row[f"others x{longer}"] = gone[: len(kept)][kept].mean()
            row["worst gate"] = faults.worst_gate(planted, gone)[1]
            cells = rng.random(len(kept)) < 0.15
            for times in (1.5, 2):
                gone = faults.removed(faults.with_more_dna(tube, cells, times), unstable=False)
                row[f"DNA x{times}"] = gone[cells & kept].mean()
            rows.append(row)
    show("CyTOF doublets", rows, ["file"])

    tube = faults.Tube.read(data / "fcs_corpus/cytofqc/raw_cytof.fcs")
    is_t, is_b = (tube.values[:, tube.column(name)] > 50 for name in ("CD3", "CD20"))
    before, gone = faults.removed(tube, doublets=False), faults.removed(tube)
    for name, cells in {"CD3+ CD20+": is_t & is_b, "CD3+ CD20-": is_t & ~is_b}.items():
        cells &= ~before
        print(f"Real events, {name}: {gone[cells].sum()} of {cells.sum()} removed as doublets")


def flow(data: Path) -> None:
    rows = []
    for path in FLOW_FILES:
        tube = faults.Tube.read(data / path)
        for seed in SEEDS:
            rng, cases = np.random.default_rng(seed), {}
            for share in (0.05, 0.3, 0.8):
                planted = faults.with_debris(tube, rng, share)
                cases[f"{share:.0%} debris"] = planted, planted.labels == "debris"
            for share in (0.02, 0.3, 0.9):
                dead = rng.random(len(tube.values)) < share
                cases[f"{share:.0%} dead"] = faults.with_dye(tube, rng, dead, 30_000), dead
            for fault, (planted, faulty) in cases.items():
                gone = faults.removed(planted)
                worst = faults.worst_gate(planted.only(~faulty), gone[~faulty])[1]
                shares = {"caught": gone[faulty].mean(), "others": gone[~faulty].mean()}
                rows.append({"file": path[:13], "fault": fault} | shares | {"worst gate": worst})
    show("Flow debris and dead cells", rows, ["file", "fault"])


def workspace(data: Path) -> None:
    folder = data / "flowsom_68983"
    cleaning = {"workspace": {"file": str(folder / "gating.wsp")}}
    _, record = ingest_sample(Request(file=str(folder / "fcs/68983.fcs"), cleaning=cleaning))
    gates = qc.gate_table({"68983": record}).query("flowjo_events >= 100")
    worst = (gates["events"] / gates["flowjo_events"] - 1).abs().max()
    print(f"\n{len(gates)} gates of 100 events or more differ from FlowJo by at most {worst:.2%}")


if __name__ == "__main__":
    for part in (sets, doublets, flow, workspace):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part(Path(os.environ["CYTOVI_TEST_DATA"]))
