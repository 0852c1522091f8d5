"""Real controls against the vendors' results, and with faults planted in them."""

import re
from pathlib import Path

import numpy as np
import pytest

from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.compensate import from_keywords
from cytovi_workflow.ingest.controls.leftover import find_leftovers
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.ingest.transforms import invert
from cytovi_workflow.sheets.controls import read_controls
from instruments import float_file

SAMPLES = {"aurora_ilt": "fcs/INF071.fcs", "lsrii_activation": "fcs/Activation_1.fcs"}
AURORA, LSR = SAMPLES
DOUBTFUL = ["CCR4", "CD25", "CD26", "CD107a", "CD16"]
"""Three dim controls, and one that holds a second dye."""


def table(source):
    return dict(zip(source.detectors, source.read(0, source.n_events).T, strict=True))


class Experiment:
    def __init__(self, folder, scratch):
        self.folder, self.scratch, self.file = folder, scratch, folder / SAMPLES[folder.name]
        self.controls = {Path(c.file).stem: c for c in read_controls(str(folder / "controls.tsv"))}

    def plan(self):
        request = Request(file=str(self.file), controls=list(self.controls.values()))
        return plan_cohort({"a": request})

    def edit(self, name, **cells):
        self.controls[name] = self.controls[name].model_copy(update=cells)

    def remove(self, *names):
        for name in names:
            del self.controls[name]

    def rewrite(self, name, change=None, origin=None, **keywords):
        """With the events of `origin` or its own, changed, and without the tube's name."""
        source = open_source(Path(origin or self.controls[name].file))
        columns = {
            key: change(values) if change and key[:3] not in ("FSC", "SSC", "Tim") else values
            for key, values in table(source).items()
        }
        shortest = min(map(len, columns.values()))
        columns = {key: values[:shortest] for key, values in columns.items()}
        kept = {k: v for k, v in source.keywords.items() if k[:2] == "$P" and k[-1] in "RV"}
        self.edit(name, file=float_file(self.scratch / f"{name}.fcs", columns, kept | keywords))

    def replace(self, name, other):
        self.rewrite(name, origin=self.folder / f"{other}.fcs")

    def swap(self, one, other):
        self.replace(one, f"controls/{other}")
        self.replace(other, f"controls/{one}")


def test_unmixing_agrees_with_the_vendors(real_data, tmp_path):
    plan = Experiment(real_data / AURORA, tmp_path).plan().samples["a"]
    assert len(plan.markers) == 28 and plan.cleaning.dye == "Zombie NIR-A"
    assert re.findall(r"(\w+)_\S+\.fcs", " ".join(plan.notes)) == DOUBTFUL
    raw = sorted((real_data / AURORA / "paired").glob("*_raw.fcs"))
    ours = [table(seen_through(plan.matrix, open_source(path))) for path in raw]
    theirs = [table(open_source(Path(str(path).replace("_raw", "_vendor")))) for path in raw]
    r = [
        np.corrcoef(*(np.concatenate([one[dye] for one in side]) for side in (ours, theirs)))[0, 1]
        for dye in plan.matrix.dyes[:-1]
    ]
    assert np.median(r) >= 0.99 and min(r) >= 0.9


def test_compensation_agrees_with_the_acquisition_matrix(real_data, tmp_path):
    experiment = Experiment(real_data / LSR, tmp_path)
    named = experiment.plan().samples["a"].matrix
    (header,) = from_keywords(open_source(experiment.file))
    np.testing.assert_allclose(named.spectra, header.matrix, atol=0.035)
    # The APC-Cy7 tube holds brighter cells that were carried over from the AF700 tube.
    for name in experiment.controls:
        experiment.edit(name, channel="", fluorochrome="")
    found = experiment.plan().samples["a"].matrix
    assert found.markers == named.markers
    np.testing.assert_allclose(found.spectra, named.spectra, atol=0.01)


def test_the_vendors_unmixed_files_are_left_as_they_are(real_data, tmp_path):
    experiment = Experiment(real_data / AURORA, tmp_path)
    experiment.file = real_data / AURORA / "vendor/INF071.fcs"
    plan = experiment.plan().samples["a"]
    assert plan.matrix is None and plan.compensation == "none: unmixed spectral data"


CD4, CD8, BLANK = "CD4_BUV805", "CD8_BUV496", "INF071_Ctrl_Unstained"
FAULTS = {
    "absent file": (AURORA, lambda e: e.edit(CD4, file="gone.fcs"), "gone.fcs is missing"),
    "no unstained": (AURORA, lambda e: e.remove(BLANK, "ND050_15_Ctrl_Unstained"), "no unstained"),
    "few events": (AURORA, lambda e: e.rewrite(CD4, lambda v: v[:30]), f"{CD4}.fcs is nearly"),
    "no antibody": (AURORA, lambda e: e.replace(CD4, f"controls/{BLANK}"), f"{CD4}.fcs has no pos"),
    "saturated": (
        AURORA,
        lambda e: e.rewrite(CD4, lambda v: v.clip(max=3000)),
        f"{CD4}.fcs is sat",
    ),
    "swapped on a laser": (AURORA, lambda e: e.swap(CD4, CD8), f"{CD4}.fcs (BUV805) looks mis"),
    "swapped lasers": (AURORA, lambda e: e.swap(CD4, "CD7_BV711"), f"{CD4}.fcs looks mislabelled"),
    "swapped markers": (
        AURORA,
        lambda e: (e.edit(CD4, marker="CD8"), e.edit(CD8, marker="CD4")),
        f"{CD4}.fcs looks mislabelled",
    ),
    "stain as unstained": (AURORA, lambda e: e.edit(CD4, kind="unstained"), f"{CD4}.fcs looks mis"),
    "full stain": (AURORA, lambda e: e.replace(CD4, "fcs/ND050"), f"{CD4}.fcs"),
    "unmixed control": (AURORA, lambda e: e.replace(CD4, "vendor/ND050"), f"{CD4}.fcs has no det"),
    "gains": (AURORA, lambda e: e.rewrite(CD4, **{"$P9V": "400"}), f"'{CD4}.fcs' were taken at"),
    "one dye twice": (
        AURORA,
        lambda e: e.replace("CD16_APC", "controls/CD3_AlexaFluor647"),
        "CD16_APC.fcs and CD3_AlexaFluor647.fcs cannot be told apart",
    ),
    "empty, LSR": (LSR, lambda e: e.replace("PE", "controls/Unstained"), "PE.fcs has no positive"),
    "saturated, LSR": (LSR, lambda e: e.rewrite("PE", lambda v: v.clip(max=500)), "PE.fcs is sat"),
    "swapped, LSR": (LSR, lambda e: e.swap("PE", "FITC"), "FITC.fcs may be mislabelled"),
    "swapped lasers, LSR": (LSR, lambda e: e.swap("APC", "FITC"), "APC.fcs"),
    "voltage, LSR": (LSR, lambda e: e.rewrite("PE", **{"$P8V": "530"}), "PE-A was at 530"),
    "one detector, LSR": (LSR, lambda e: e.edit("FITC", channel="PE-A"), "cannot be told apart"),
}
DOUBTS = {
    "row left out": (AURORA, lambda e: e.remove("CCR4_BUV615"), "not list 'CCR4_BUV615.fcs'"),
    "unexplained light": (AURORA, lambda e: e.remove("CD7_BV711"), "light around V13-A"),
    "daily gains": (AURORA, lambda e: e.rewrite(CD4, **{"$P9V": "300"}), f"'{CD4}.fcs' were"),
    "stained unstained": (AURORA, lambda e: e.replace(BLANK, "controls/CD16_APC"), f"{BLANK}.fcs"),
    "row left out, LSR": (LSR, lambda e: e.remove("PE"), "no control for PE-A"),
}


@pytest.mark.parametrize("fault", [*FAULTS, *DOUBTS])
def test_a_planted_fault_is_named(real_data, tmp_path, fault):
    name, plant, expected = (FAULTS | DOUBTS)[fault]
    plant(experiment := Experiment(real_data / name, tmp_path))
    plan = experiment.plan()
    assert bool(plan.problems) == (fault in FAULTS), plan.problems
    assert expected in " ".join(plan.problems or plan.samples["a"].notes)


@pytest.mark.parametrize("error", [-0.1, 0.1])
def test_an_error_planted_in_the_vendors_unmixing_is_found(real_data, error):
    events, _ = ingest_sample(Request(file=str(real_data / AURORA / "vendor/ND050.fcs")))
    values = np.array(list(map(invert, events.values.T, events.header.transforms))).T
    assert find_leftovers(values) == []
    source, target = map(events.header.markers.index, ["CD8", "CD4"])
    values[:, target] += error * values[:, source]
    assert find_leftovers(values) == [(source, target, pytest.approx(error, abs=0.03))]
