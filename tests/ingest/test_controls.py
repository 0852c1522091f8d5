"""Unmixing and compensation from controls, on simulated instruments with known spectra."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cytovi_workflow as cw
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.controls.leftover import find_leftovers
from cytovi_workflow.ingest.controls.names import read_name
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.pipeline.new_project import draft_analysis
from cytovi_workflow.sheets.controls import read_controls
from instruments import float_file

DYES = {"CD3": "BV421", "CD4": "BV605", "CD8": "FITC", "CD19": "PE-Cy7"}
CYTEK = [f"{laser}{n}-A" for laser in "VB" for n in range(1, 17)]
PEAKS = [1, 9, 18, 29]
SPILL = np.array([[1, 0.2, 0.02, 0], [0.05, 1, 0.1, 0], [0, 0.15, 1, 0.03], [0, 0, 0.01, 1]])


class Bench:
    """An instrument, and the tubes that were run on it."""

    def __init__(self, folder, detectors=CYTEK, keywords=None, spectra=None):
        self.folder, self.detectors, self.rng = folder, detectors, np.random.default_rng(0)
        self.keywords = {"$CYT": "Aurora"} if keywords is None else keywords
        place = np.arange(len(detectors))
        peaks = np.array(PEAKS)[:, None] * len(place) // 32
        tails = np.exp(-np.abs(place - peaks) / np.where(place > peaks, 3, 0.7))
        self.spectra = tails if spectra is None else spectra
        self.glow = 0.2 + 0.8 * np.exp(-(((place - 6) / 5) ** 2))
        self.noise = np.where(place % 2, 20, 200) if spectra is None else np.full(len(place), 20)
        folder.mkdir(exist_ok=True)

    def run(self, name, amounts, glow=200, **keywords):
        size = self.rng.lognormal(0, 0.3, len(amounts))
        light = amounts @ self.spectra + np.outer(glow * size**2, self.glow)
        signal = self.rng.normal(light, np.sqrt(self.noise**2 + light))
        columns = {"FSC-A": 5e4 * size, "SSC-A": 2e4 * size} | dict(
            zip(self.detectors, signal.T, strict=True)
        )
        (self.folder / name).parent.mkdir(exist_ok=True)
        return float_file(self.folder / name, columns, self.keywords | keywords)

    def amounts(self, shares, events=1500):
        is_on = self.rng.random((events, 4)) < shares
        return is_on * self.rng.lognormal(np.log(20_000), 0.4, (events, 4))

    def sample(self, name="fcs/a.fcs", **keywords):
        self.truth = self.amounts(0.3)
        return self.run(name, self.truth, **keywords)

    def controls(self, carrier="cells", share=0.3, folder="controls"):
        rows = []
        for n, (marker, dye) in enumerate(DYES.items()):
            name = f"{folder}/{marker} {dye} ({carrier}).fcs"
            file = self.run(name, self.amounts(share * np.eye(4)[n]), 200 * (carrier == "cells"))
            rows.append((file, marker, "single_stain", dye, carrier))
        for own in dict.fromkeys(["cells", carrier]):
            file = self.run(
                f"{folder}/Unstained ({own}).fcs", self.amounts(0), 200 * (own == "cells")
            )
            rows.append((file, "", "unstained", "", own))
        return pd.DataFrame(rows, columns=["file", "marker", "kind", "fluorochrome", "carrier"])

    def write(self, table, name="controls.tsv"):
        table.to_csv(self.folder / name, sep="\t", index=False)
        return str(self.folder / name)

    def plan(self, file, sheet=None, **settings):
        controls = [] if sheet is None else read_controls(self.write(sheet))
        plan = plan_cohort({"a": Request(file=file, controls=controls, **settings)})
        if plan.problems:
            raise WorkflowError(" ".join(plan.problems))
        return plan.samples["a"]


def conventional(folder, **keywords):
    return Bench(folder, [f"FL{n}-A" for n in range(1, 5)], {"$CYT": "Canto"} | keywords, SPILL)


def dyes_in(file, matrix):
    source = seen_through(matrix, open_source(Path(file)))
    return source.read(0, source.n_events)[:, [source.stains.index(marker) for marker in DYES]]


@pytest.mark.parametrize(
    ("carrier", "share"), [("cells", 0.3), ("cells", 0.02), ("beads", 0.5), ("beads", 1)]
)
def test_unmixing_recovers_the_amounts_of_dye(tmp_path, carrier, share):
    bench = Bench(tmp_path)
    plan = bench.plan(file := bench.sample(), bench.controls(carrier, share))
    assert plan.technology == "spectral" and plan.notes == []
    assert sorted(channel.name for channel in plan.markers) == sorted(DYES)
    slopes = np.linalg.lstsq(bench.truth, dyes_in(file, plan.matrix))[0]
    np.testing.assert_allclose(slopes, np.eye(4), atol=0.02)


def test_weights_narrow_the_negatives_where_detectors_differ_in_noise(tmp_path):
    bench = Bench(tmp_path)
    matrix = bench.plan(bench.sample(), bench.controls()).matrix
    blank = bench.run("blank.fcs", bench.amounts(0))
    plain = dyes_in(blank, matrix.model_copy(update={"noise": []})).std(0)
    assert np.all(dyes_in(blank, matrix).std(0) < 0.5 * plain)


@pytest.mark.parametrize(
    ("instrument", "detectors"),
    [
        ("ID7000", [f"{laser}CH{n}-A" for laser in (405, 488) for n in range(1, 17)]),
        ("SA3800", [f"CH{n}-H" for n in range(1, 33)]),
        ("FACSDiscover S8", [f"{x}{n} ({400 + 25 * n})-A" for x in "VB" for n in range(1, 17)]),
        ("FACSymphony A5SE", [f"{x}{400 + 25 * n}-A" for x in "VB" for n in range(1, 17)]),
        ("Attune Xenith", [f"FL{n:02}-A" for n in range(32)]),
        ("CytoFLEX mosaic", [f"{laser}{n}-A" for laser in "UV" for n in range(1, 17)]),
    ],
)
def test_other_spectral_instruments(tmp_path, instrument, detectors):
    bench = Bench(tmp_path, detectors, {"$CYT": instrument})
    sheet = bench.controls().drop(columns=["fluorochrome"] * ("mosaic" in instrument))
    plan = bench.plan(file := bench.sample(), sheet)
    assert np.abs(dyes_in(file, plan.matrix) - bench.truth).mean() < 200


@pytest.mark.parametrize("form", ["ours", "transposed", "percent", "inverse"])
def test_a_stored_or_ready_matrix_unmixes_without_controls(tmp_path, form):
    bench = Bench(tmp_path)
    matrix = bench.plan(file := bench.sample(), bench.controls()).matrix
    header, *rows = matrix.rows()
    table = pd.DataFrame(rows, columns=header)
    if form != "ours":
        matrix = matrix.model_copy(update={"noise": []})
        names = [f"{dye} :: {marker}" for dye, marker in table.values[:-1, :2]]
        table = pd.DataFrame(matrix.spectra, names, CYTEK)
        inverse = pd.DataFrame(matrix.inverse, CYTEK, names)
        table = {"transposed": table.T, "percent": 100 * table, "inverse": inverse}[form]
        table = table.reset_index(names="")
    plan = bench.plan(file, compensation={"matrix": bench.write(table, "ready.tsv")})
    assert plan.compensation == "unmixed with ready.tsv"
    np.testing.assert_allclose(dyes_in(file, plan.matrix), dyes_in(file, matrix), atol=0.5)


def test_compensation_finds_the_spill_and_the_markers_detectors(tmp_path):
    bench = conventional(tmp_path)
    plan = bench.plan(bench.sample(), bench.controls().drop(columns="fluorochrome"))
    assert [channel.name for channel in plan.markers] == list(DYES) and plan.compensates
    np.testing.assert_allclose(plan.matrix.spectra, SPILL, atol=0.002)


def test_compensation_does_without_an_unstained_control(tmp_path):
    bench = conventional(tmp_path)
    plan = bench.plan(bench.sample(), bench.controls()[:4])
    np.testing.assert_allclose(plan.matrix.spectra, SPILL, atol=0.002)


def test_a_spare_detector_reads_autofluorescence(tmp_path):
    bench = conventional(tmp_path)
    bench.glow = bench.glow * 20
    sheet = bench.controls().assign(channel=[*bench.detectors, "FL4-A"])
    file = bench.run("a.fcs", bench.amounts([0.3, 0.3, 0.3, 0]))
    plan = bench.plan(file, sheet.drop(index=3))
    assert plan.compensates and [channel.name for channel in plan.markers] == list(DYES)[:3]
    np.testing.assert_allclose(plan.matrix.spectra[3], bench.glow / bench.glow[3], atol=0.02)
    with pytest.raises(WorkflowError, match="FL4-A, holds a dye"):
        bench.plan(file, sheet)


def test_a_control_of_zeros_is_named(tmp_path):
    bench = Bench(tmp_path)
    sheet = bench.controls()
    float_file(Path(sheet["file"][0]), dict.fromkeys(["FSC-A", "SSC-A", *CYTEK], np.zeros(500)))
    with pytest.raises(WorkflowError, match=r"CD3 BV421 \(cells\).fcs has no positive"):
        bench.plan(bench.sample(), sheet)


def test_nothing_is_compensated_twice(tmp_path):
    bench = conventional(tmp_path)
    sheet = bench.controls()
    bench.spectra = np.eye(4)
    assert bench.plan(bench.sample(), sheet).compensation.endswith("already compensated")
    assert not bench.plan(bench.sample(CREATOR="cytovi-workflow"), sheet).compensates
    bench.detectors = [f"Comp-{name}" for name in bench.detectors]
    assert bench.plan(bench.sample(), sheet).compensation == "none: a compensated export"


def test_controls_that_were_saved_compensated_are_refused(tmp_path):
    bench = conventional(tmp_path)
    file = bench.sample(SPILL=",".join(map(str, [4, *bench.detectors, *SPILL.flat])))
    bench.spectra = np.eye(4)
    with pytest.raises(WorkflowError, match=r"CD3 BV421 \(cells\).fcs.* lack the spill"):
        bench.plan(file, bench.controls())


def test_a_cytoflexs_gains_are_compared(tmp_path):
    bench = conventional(tmp_path, CH3ID="FL2", CH3GAIN="100")
    with pytest.raises(WorkflowError, match="FL2-A was at 100, against 150"):
        bench.plan(bench.sample(CH3GAIN="150"), bench.controls())


def test_each_batch_takes_its_own_controls(tmp_path):
    bench = conventional(tmp_path)
    files, sheets = [bench.sample("a.fcs")], [bench.controls(folder="one").assign(batch="one")]
    bench.spectra = other = np.where(SPILL == 0.2, 0.4, SPILL)
    files.append(bench.sample("b.fcs"))
    sheets.append(bench.controls(folder="two").assign(batch="two"))
    samples = pd.DataFrame({"sample": ["a", "b"], "file": files, "batch": ["one", "two"]})
    samples = bench.write(samples, "samples.tsv")
    cells = cw.io.read_cohort(samples, controls=bench.write(pd.concat(sheets)))
    records = cw.pp._prepare.RECORDS.validate_json(cells.uns["ingest"])
    for name, truth in {"a": SPILL, "b": other}.items():
        np.testing.assert_allclose(records[name].matrix.spectra, truth, atol=0.002)
    assert len(cw.pl.spectra(cells)) == 3
    with pytest.raises(WorkflowError, match="Batch 'two' has no control for 'CD3'"):
        cw.io.read_cohort(samples, controls=bench.write(pd.concat([sheets[0], sheets[1][1:]])))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("A3 CD4 BUV805 (Cells)", (False, "CD4", "BUV805", "cells")),
        ("Reference Group_CD8 Spark Blue 550 (Beads)", (False, "CD8", "Spark Blue 550", "beads")),
        ("Compensation Controls_PE-Cy7 Stained Control_004", (False, "", "PE-Cy7", "")),
        ("YG1 Stained Control", (False, "", "YG1", "")),
        ("B02 HLA-DR APC-Cy7", (False, "HLA-DR", "APC-Cy7", "")),
        ("Zombie NIR (Cells)", (False, "Viability", "Zombie NIR", "cells")),
        ("Negative (Beads)", (True, "", "", "beads")),
        ("Unstained Control", (True, "", "", "")),
    ],
)
def test_tube_names(name, expected):
    assert read_name(name) == expected


@pytest.mark.parametrize("folder", [".", "fcs"])
def test_init_finds_controls_in_or_beside_the_samples(tmp_path, folder):
    bench = Bench(tmp_path / "raw")
    bench.controls()
    names = {"HIV negative", "reference control"}
    for name in names:
        bench.sample(f"fcs/{name}.fcs")
    config, samples, markers, controls = draft_analysis(tmp_path / "new", bench.folder / folder)
    assert "controls: controls.tsv" in config.read_text()
    cells = cw.io.read_cohort(samples, markers=markers, controls=controls)
    assert sorted(cells.var_names) == sorted(DYES) and set(cells.obs["sample"]) == names


def test_init_takes_healthy_controls_for_samples(tmp_path):
    bench = conventional(tmp_path / "raw")
    for name in ("patients/P1", "controls/H1", "controls/H2", "controls/unstained"):
        bench.sample(f"{name}.fcs")
    _, samples, _ = draft_analysis(tmp_path / "new", bench.folder)
    assert len(pd.read_csv(samples, sep="\t")) == 4


@pytest.mark.parametrize("error", [-0.08, 0, 0.08])
def test_a_wrong_entry_of_the_matrix_is_found_in_the_cells(tmp_path, error):
    bench = conventional(tmp_path)
    used = SPILL - error * np.outer(np.eye(4)[0], SPILL[1])
    file = bench.sample(SPILL=",".join(map(str, [4, *bench.detectors, *used.flat])))
    values = open_source(Path(file)).read(0, 1500)[:, 2:] @ np.linalg.inv(used)
    expected = [(0, 1, pytest.approx(error, abs=0.015))] if error else []
    assert find_leftovers(values) == expected
    cells = cw.io.read_cohort(bench.write(pd.DataFrame({"sample": ["a"], "file": file})))
    if error:
        axes = cw.pl.compensation_errors(cells)
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("FL1-A", "FL2-A")
    else:
        with pytest.raises(WorkflowError, match="No error of compensation"):
            cw.pl.compensation_errors(cells)
