from dataclasses import replace

import numpy as np
import pytest

from cytovi_workflow import read_fcs
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.compensate import align, from_keywords
from cytovi_workflow.ingest.planning.cohort import plan_alone
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from instruments import float_file, flow_events

SPILL = np.array([[1, 0.3, 0.05], [0.1, 1, 0.2], [0, 0.15, 1]])
DETECTORS = ["FL1-A", "FL2-A", "FL3-A"]
TRUTH = np.column_stack(list(flow_events(1000).values())[3:])


def keyword(matrix=SPILL, detectors=DETECTORS):
    return ",".join(map(str, [len(detectors), *detectors, *matrix.flat]))


def ingested(tmp_path, values, keywords, prefix="", **settings):
    columns = {f"{prefix}{name}:CD{n + 1}": values[:, n] for n, name in enumerate(DETECTORS)}
    file = float_file(tmp_path / "a.fcs", columns, keywords)
    events, _ = ingest_sample(Request(file=file, transform={"method": "none"}, **settings))
    return events.values


@pytest.mark.parametrize(
    "keywords",
    [
        {"$SPILLOVER": keyword()},
        {"SPILL": keyword(SPILL[::-1, ::-1], DETECTORS[::-1]), "$SPILLOVER": ""},
        {"$SPILLOVER": keyword(detectors=[1, 2, 3])},
    ],
)
def test_the_files_matrix_is_matched_by_detector(tmp_path, keywords):
    np.testing.assert_allclose(ingested(tmp_path, TRUTH @ SPILL, keywords), TRUTH, atol=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "FL1-A,FL2-A,FL3-A\n1,0.3,0.05\n0.1,1,0.2\n0,0.15,1\n",
        "Run 1\n\n;FL1-A :: CD1;FL2-A;FL3-A\nFL3-A;0;15;100\nFL1-A;100;30,0;5\nFL2-A;10;100;20\n",
        "FL1.A\tFL2.A\tFL3.A\nFL1.A\t1\t0.3\t0.05\nFL2.A\t0.1\t1\t0.2\nFL3.A\t0\t0.15\t1\n",
    ],
)
def test_a_csv_replaces_the_files_matrix(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    stale, matrix = {"SPILL": keyword(SPILL.T)}, {"matrix": str(tmp_path / "m.csv")}
    values = ingested(tmp_path, TRUTH @ SPILL, stale, compensation=matrix)
    np.testing.assert_allclose(values, TRUTH, atol=0.02)


@pytest.mark.parametrize(
    ("values", "prefix", "keywords"),
    [
        (TRUTH @ SPILL, "Comp-", {}),
        (TRUTH @ SPILL, "FJComp-", {}),
        (TRUTH @ SPILL, "", {"$CYT": "Aurora"}),
        (TRUTH, "", {}),
        (TRUTH @ SPILL, "", {"SPILL": "3,FL1-A,FL2-A,FL3-A"}),
    ],
)
def test_never_twice(tmp_path, values, prefix, keywords):
    found = ingested(tmp_path, values, {"SPILL": keyword()} | keywords, prefix)
    np.testing.assert_allclose(found, values, 1e-6)


def test_naming_the_source_overrides_recognition(tmp_path):
    values = ingested(tmp_path, TRUTH, {"SPILL": keyword()}, compensation={"source": "file"})
    np.testing.assert_allclose(values @ SPILL, TRUTH, atol=0.02)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (keyword(np.ones((3, 3))), "singular"),
        (keyword(detectors=["FL1-A", "FL2-A", "PE-A"]), "no detector PE-A"),
        (keyword()[:-4], "not 3 detectors and 9 numbers"),
    ],
)
def test_a_bad_matrix_names_the_cause(tmp_path, text, cause):
    with pytest.raises(WorkflowError, match=cause):
        ingested(tmp_path, TRUTH, {"SPILL": text})


def test_real_files_are_told_from_their_compensated_copies(real_data):
    files = [
        *real_data.glob("metacyto_panels/fcs/*Hs*"),
        *real_data.glob("flowsom_68983/fcs/*"),
        real_data / "fcs_corpus/flowio/100715.fcs",
        real_data / "fcs_corpus/fcsparser/facs_diva_test.fcs",
    ]
    recognised = 0
    for file in files:
        source, request = open_source(file), Request(file=str(file))
        assert plan_alone(request).compensates, file
        values = read_fcs(file).X[:4000]
        align(from_keywords(source)[0], source).apply(values)
        saved = replace(source, n_events=len(values), read=lambda a, b, v=values: v[a:b].copy())
        recognised += (
            "already compensated" in plan_alone(request, lambda _, s=saved: s).compensation
        )
    assert recognised == len(files) == 13
