import pytest

from cytovi_workflow.benchmark import plan
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Model, Recipe
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.samples import Sample

SAMPLES = [Sample(name=name, key=name, stem=name, file=name, batch=name) for name in "ab"]


def test_only_other_seeds_and_scalings_are_refitted():
    settings = Benchmark(seeds=2, integration={"methods": "CytoVI", "scalings": "rank"})
    planned = plan.integration_plan(settings, Recipe(seed=7), SAMPLES, mapped=False)
    assert [run.key for run in planned.finished] == ["cytovi-default-7"]
    assert list(planned.jobs) == [
        "cytovi-default-8",
        "cytovi-rank_by_technology-7",
        "cytovi-rank_by_technology-8",
    ]


def test_a_model_that_saw_the_labels_is_not_scored_on_them():
    recipe = Recipe(model=Model(prior="labels"))
    planned = plan.integration_plan(Benchmark(), recipe, SAMPLES, mapped=False)
    assert not planned.finished
    assert "cytovi-default-0" in planned.jobs
    assert plan.without_labels(recipe).model.prior == "mixture"


def test_mapping_onto_a_reference_trains_nothing():
    settings = Benchmark(seeds=3)
    assert list(plan.integration_plan(settings, Recipe(), SAMPLES, mapped=True).jobs) == ["peers"]
    assert plan.further_benchmarks(settings, mapped=True) == []


def test_anchors_add_cytonorm_to_the_default_methods_only():
    anchored = [sample.model_copy(update={"metadata": {"Anchor": "x"}}) for sample in SAMPLES]
    assert plan.with_cytonorm(Benchmark(), SAMPLES) == Benchmark()
    assert plan.with_cytonorm(Benchmark(), anchored).integration.methods[-1] == "cytonorm"
    none = Benchmark(integration={"methods": []})
    assert plan.with_cytonorm(none, anchored) == none


def test_one_batch_has_no_runs():
    assert plan.integration_plan(Benchmark(), Recipe(), SAMPLES[:1], mapped=False) == ([], {}, {})


def test_what_cannot_be_done_is_refused_before_any_job():
    with pytest.raises(WorkflowError, match="labels in two batches"):
        plan.refuse_impossible(Benchmark(robustness={"studies": ["removal"]}), SAMPLES)
    with pytest.raises(WorkflowError, match="no column 'arm'"):
        plan.covariate_of_samples("arm", SAMPLES)
