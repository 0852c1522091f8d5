"""Ingest in shares: what is read again, and what is not."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import validate_call

from cytovi_workflow.config.root import load_config
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats import source
from cytovi_workflow.formats.store import read_events
from cytovi_workflow.ingest.plan import CohortPlan
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.pipeline import event_stores
from cytovi_workflow.pipeline.cohort_inputs import CohortInputs
from cytovi_workflow.pipeline.steps import ingest
from cytovi_workflow.pipeline.written import given_stamp
from cytovi_workflow.sheets.samples import Sample, read_samples
from instruments import float_file, flow_events


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abcd"):
        float_file(tmp_path / f"{name}.fcs", flow_events(600, seed))
    return tmp_path


def inputs_of(names, **config):
    """As a new run of Snakemake would find them."""
    given_stamp.cache_clear()
    Path("s.csv").write_text("\n".join(["sample,file", *(f"{n},{n}.fcs" for n in names)]))
    config = load_config({"samples": "s.csv"} | config)
    return CohortInputs(config, read_samples(Path("s.csv")), [], {}, "work", True)


def stores():
    return {path.stem: path.stat().st_mtime_ns for path in Path("work/events").glob("*")}


def ingested(names, threads=1, code="", **config):
    """The samples whose stores were written."""
    inputs, before, share = inputs_of(names, **config), stores(), SimpleNamespace(share="1")
    (receipt := Path(inputs.stores.receipt("1"))).parent.mkdir(parents=True, exist_ok=True)
    inputs.stores.tidy({receipt: False})
    validate_call(ingest.run)(inputs.tasks(share), inputs.plans(share), code, receipt, threads)
    return "".join(sorted(name for name, time in stores().items() if time != before.get(name)))


def test_only_what_is_new_changed_or_lost_is_read(folder):
    assert ingested("bcd") == "bcd"
    assert ingested("bcd") == ""
    assert ingested("abcd") == "a"
    assert ingested("abd") == "" and set(stores()) == set("abd")
    float_file(folder / "b.fcs", flow_events(600, 9))
    os.utime(folder / "b.fcs", (1, 1))
    assert ingested("abd") == "b"
    Path("work/events/a.h5").unlink()
    os.truncate("work/events/d.h5", 5000)
    assert ingested("abd") == "ad"
    assert ingested("abd", cleaning={"doublets": False}) == "abd"
    assert ingested("abd", cleaning={"doublets": False}, code="newer") == "abd"


def test_a_receipt_is_withdrawn_with_a_store_and_a_forced_job_reads_again(folder):
    ingested("ab")
    receipt = Path("work/ingested/1.json")
    assert inputs_of("ab") and list(json.loads(receipt.read_text())) == ["a.h5", "b.h5"]
    Path("work/events/a.h5").unlink()
    assert inputs_of("ab") and not receipt.exists()
    inputs_of("a").stores.tidy({Path("work/preflight.txt"): True})
    assert list(stores()) == ["b"]
    inputs_of("ab").stores.tidy({receipt: True})
    assert not stores()


def test_workers_give_the_same_events_and_a_failing_file_spares_the_others(folder):
    ingested("abd")
    alone = {name: read_events(Path(f"work/events/{name}.h5")) for name in "abd"}
    dim = flow_events(600, 2)
    dim["FL1-A:CD3"][:] = np.linspace(-300, -200, 600)
    float_file(folder / "c.fcs", dim)
    gate = {"gates": [{"channel": "CD3", "min": -100, "transformed": False}]}
    with pytest.raises(WorkflowError, match=r"^c\.fcs: No event is left[^\n]*$"):
        ingested("abcd", threads=3, cleaning=gate)
    assert set(stores()) == set("abd") and ingested("abd", cleaning=gate) == ""
    assert ingested("abd", threads=3) == "abd"
    for name, events in alone.items():
        ours = read_events(Path(f"work/events/{name}.h5"))
        assert ours.header == events.header and (ours.values == events.values).all()


def test_a_killed_worker_is_an_error_and_loses_only_unfinished_files(folder, monkeypatch):
    def killed_at_d(request, *arguments, last_pool):
        return os._exit(1) if request.file == "d.fcs" else ingest_sample(request, *arguments)

    with monkeypatch.context() as patch, pytest.raises(WorkflowError, match="lack of memory"):
        patch.setattr(ingest, "ingest_sample", killed_at_d)
        ingested("abcd", threads=2)
    finished = set(stores()) & set("abcd")
    assert len(finished) >= 2 and set(ingested("abcd")) == set("abcd") - finished
    assert set(stores()) == set("abcd")


@pytest.mark.parametrize("seed", range(10))
def test_shares_hold_every_sample_once_and_keep_a_file_s_together(seed, monkeypatch):
    monkeypatch.setattr(event_stores, "MEGABYTES_PER_JOB", 40)
    rng = np.random.default_rng(seed)
    files = rng.integers(0, 60, rng.integers(1, 900)).astype(str)
    samples = [Sample(name=str(n), key=str(n), stem="", file=f) for n, f in enumerate(files)]
    shares = event_stores.EventStores(samples, "work", ()).shares
    assert sorted(int(one.key) for own in shares.values() for one in own) == list(range(len(files)))
    assert sum(len({one.file for one in own}) for own in shares.values()) == len(set(files))
    assert min(len(files) // 40, 10) <= len(shares) <= event_stores.MOST_JOBS


def test_a_new_file_is_planned_without_the_others_and_as_from_scratch(folder, monkeypatch):
    monkeypatch.setattr("cytovi_workflow.ingest.planning.cohort.MOST_EXAMPLES", 1)
    inputs_of("abc").preflight()
    opened, really_open = set(), source._open_fcs
    monkeypatch.setattr(
        source, "_open_fcs", lambda path, n: opened.add(path.stem) or really_open(path, n)
    )
    assert inputs_of("abc").preflight() and not opened
    (inputs := inputs_of("abcd")).preflight()
    assert opened == {"d"}
    assert CohortPlan.unpacked(inputs._plan) == plan_cohort(inputs.requests)

    inputs.store.with_suffix(".pickle").write_bytes(b"from elsewhere")
    assert inputs_of("abc").preflight() and opened == set("abcd")
