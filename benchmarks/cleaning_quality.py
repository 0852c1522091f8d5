"""What default cleaning removes from each public set, and FlowJo's counts beside ours.

CYTOVI_TEST_DATA=... python benchmarks/cleaning_quality.py
"""

import os
from pathlib import Path

from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.request import IngestSettings, Request
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.sheets.samples import read_samples


def main() -> None:
    data = Path(os.environ["CYTOVI_TEST_DATA"])
    for sheet in sorted(data.glob("*/samples.tsv")):
        records = {
            s.name: ingest_sample(IngestSettings().request(s))[1] for s in read_samples(sheet)
        }
        samples = qc.sample_table(records)
        lost = (
            qc.step_table(records).groupby("step")["removed"].sum()
            / samples["events_in_file"].sum()
        )
        steps = ", ".join(f"{step} {share:.2%}" for step, share in lost.items() if share)
        worst = 1 - samples["share_kept"].min()
        print(f"{sheet.parent.name}: {lost.sum():.2%}, worst file {worst:.1%}; {steps}")

    folder = data / "flowsom_68983"
    cleaning = {"workspace": {"file": str(folder / "gating.wsp")}}
    _, record = ingest_sample(Request(file=str(folder / "fcs/68983.fcs"), cleaning=cleaning))
    gates = qc.gate_table({"68983": record}).query("flowjo_events >= 100")
    worst = (gates["events"] / gates["flowjo_events"] - 1).abs().max()
    print(f"{len(gates)} gates of 100 events or more differ from FlowJo by at most {worst:.2%}")


if __name__ == "__main__":
    main()
