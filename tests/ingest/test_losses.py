import numpy as np
import pytest

from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.ingest.qc import step_table
from cytovi_workflow.ingest.record import Loss, Record, Step
from cytovi_workflow.pipeline.steps import unequal_losses
from cytovi_workflow.report.contents import INDEX, Contents
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.input_losses import describe_losses
from cytovi_workflow.sheets.samples import Sample
from cytovi_workflow.sheets.tables import write_table

SHEET = {"arm": list("aaaabbbbcccc"), "sex": list("fm") * 6, "age": list(map(str, range(30, 42)))}
SAMPLES = [
    Sample(name=str(n), key="", stem="", file="", metadata={k: v[n] for k, v in SHEET.items()})
    for n in range(12)
]


def cautions(tmp_path, shares, by_marker=lambda n: {}, step="dead", **comparison):
    records = {}
    for n, share in enumerate(shares):
        counts = {"events_in": 10_000, "events_out": round(10_000 * (1 - share))}
        steps = [Step(name=step, by_marker=by_marker(n), **counts)]
        records[str(n)] = Record(
            technology="flow", events_in_file=10_000, compensation="", channels=[], steps=steps
        )
    comparisons = {"q": Comparison(**comparison)} if comparison else {}
    section = Section(tmp_path, "")
    describe_losses(section, records)
    write_table(step_table(records), tmp_path / "cleaning.tsv")
    unequal_losses.run(tmp_path, SAMPLES, comparisons, tmp_path)
    between = Contents.model_validate_json((tmp_path / INDEX).read_bytes())
    return between.cautions + section.contents.cautions


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        ({"column": "arm"}, "21.0% of the events where arm is c, but 1.0% where it is a"),
        ({"column": "arm", "test": "c"}, "where arm is c, but 1.0% where it is the rest"),
        ({"column": "age", "continuous": True}, "where age is the upper half"),
        ({"time": "age", "event": "sex"}, "where age is the upper half"),
        ({"formula": "~ arm * sex", "term": "arm:sex"}, "where arm is c"),
        ({"column": "sex", "interaction": {"column": "arm"}}, "where arm is c"),
        ({"column": "arm", "test": "b", "reference": "a"}, None),
        ({"column": "arm", "within": {"arm": ["a", "b"]}}, None),
        ({"column": "sex"}, None),
        ({}, None),
    ],
)
def test_only_the_compared_groups_count(tmp_path, comparison, expected):
    found = cautions(tmp_path, [0.01] * 8 + [0.21] * 4, **comparison)
    assert [expected in text for text in found] == ([True] if expected else [])


def test_a_small_gap_is_named_only_if_it_is_steady(tmp_path):
    gap, noise = np.repeat([0.05, 0.05, 0.08], 4), np.tile([-1, 1, -0.5, 0.5], 3)
    assert len(cautions(tmp_path, gap + 0.003 * noise, column="arm")) == 1
    assert cautions(tmp_path, gap + 0.045 * noise, column="arm") == []
    assert cautions(tmp_path, gap * 10, step="workspace population", column="arm") == []


def test_a_loss_of_one_population_in_one_sample_names_that_sample(tmp_path):
    def by_marker(n):
        lost = 300 if n == 7 else 5
        return {"CD19": Loss(events=500, removed=lost, other_events=9500, others_removed=95)}

    (text,) = cautions(tmp_path, [0.01] * 12, by_marker)
    assert "in '7': it removed 60% of those bright in CD19, against 1.0%" in text
