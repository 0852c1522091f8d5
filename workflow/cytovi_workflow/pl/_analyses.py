from typing import Any

from cytovi_workflow.analyses.clinical.cohort import ClinicalResult
from cytovi_workflow.analyses.trajectory.lineage import Lineage
from cytovi_workflow.pl._drawing import sketch
from cytovi_workflow.report.sections import clinical as clinical_section
from cytovi_workflow.report.sections import trajectory as trajectory_section


def _of_clinical(result: ClinicalResult, name: str) -> Any:
    with sketch() as section:
        section.note("A ratio needs `ratio` in cw.tl.clinical, and a tree needs `outcome`.")
        clinical_section.describe_readouts(section, result.readouts, result.settings)
        if outcome := result.settings.outcome:
            clinical_section.describe_trees(section, result.trees, result.classifier, outcome)
        return section.axes(name)


def shares(result: ClinicalResult) -> Any:
    """Each sample's share of a population, from :func:`~cytovi_workflow.tl.clinical`."""
    return _of_clinical(result, "shares")


def share_and_ratio(result: ClinicalResult) -> Any:
    """Each sample's share against its marker ratio, from :func:`~cytovi_workflow.tl.clinical`."""
    return _of_clinical(result, "share_and_ratio")


def tree(result: ClinicalResult) -> Any:
    """The decision tree that tells the outcome, from :func:`~cytovi_workflow.tl.clinical`."""
    return _of_clinical(result, "tree")


def _of_lineage(lineage: Lineage, name: str) -> Any:
    with sketch() as section:
        trajectory_section.describe(section, lineage, lineage.groups, lineage.settings)
        return section.axes(name)


def diffusion_map(lineage: Lineage) -> Any:
    """The cells by pseudotime and fate, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "diffusion_map")


def drivers(lineage: Lineage) -> Any:
    """The markers that best follow each fate, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "drivers")


def trends(lineage: Lineage) -> Any:
    """The top drivers along pseudotime, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "trends")


def trend_heatmap(lineage: Lineage) -> Any:
    """The markers in the order of their peaks, from :func:`~cytovi_workflow.tl.trajectory`."""
    return _of_lineage(lineage, "trend_heatmap")
