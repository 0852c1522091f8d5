import json

import numpy as np
import pandas as pd

from cytovi_workflow.ingest.request import Request
from cytovi_workflow.pipeline.steps import ingest, qc
from instruments import float_file, flow_events


def test_every_event_and_channel_is_accounted_for_however_odd_the_file(tmp_path):
    usual = flow_events(1200) | {"V1-A:Dead": np.zeros(1200), "PE-A": np.ones(1200)}
    usual["FL1-A:CD3"][:600] = np.nan
    files = {
        "half": usual,
        "one event": {name: values[-1:] for name, values in usual.items()},
        "zeros": {name: np.zeros(1200) for name in usual},
        "negative": {name: np.full(1200, -7.5) for name in usual},
        "outside": usual,
    }
    np.save(tmp_path / "none.npy", np.array([], int))
    for name, columns in files.items():
        request = Request(file=float_file(tmp_path / f"{name}.fcs", columns))
        population = tmp_path / "none.npy" if name == "outside" else None
        task = ingest.Task(request=request, store=tmp_path / f"{name}.h5", population=population)
        ingest.ingest_file([task])
    stores = [tmp_path / f"{name}.h5" for name in files]
    qc.run(stores, list(files), tmp_path / "qc", tmp_path / "section")

    def table(name):
        return pd.read_csv(tmp_path / "qc" / f"{name}.tsv", sep="\t", index_col="sample")

    assert table("samples")["events_kept"].tolist() == [600, 1, 1200, 1200, 0]
    assert table("cleaning").loc["half"].set_index("step")["removed"]["non-finite"] == 600
    channels = table("channels").loc["half"].set_index("channel")
    assert len(channels) == len(usual) and channels["note"]["PE-A"] == "no marker name"
    section = json.loads((tmp_path / "section/section.json").read_text())
    assert ["dropped", "Channels left out: 'PE-A'."] in section["findings"]
    assert "Cleaning removed over 30% of the events of 'half', 'outside'." in section["cautions"]
