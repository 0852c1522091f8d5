from collections.abc import Sequence
from typing import Any, Literal

from anndata import AnnData

from cytovi_workflow.analyses.differential.results import Result
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.pl._drawing import sketch
from cytovi_workflow.pp._summaries import summarised
from cytovi_workflow.report.sections.comparison import show_donors, show_volcano
from cytovi_workflow.report.sections.sample_view import show_samples

Tests = Literal["abundance", "state"]


def _level(result: Result, level: str | None) -> str:
    known = list(result.summaries)
    if level is not None and level not in known:
        raise WorkflowError(f"level='{level}' was not tested. There are: {some(known)}.")
    return level or (keys.CELL_TYPE if keys.CELL_TYPE in known else known[0])


def volcano(result: Result, tests: Tests = "abundance", *, level: str | None = None) -> Any:
    """Draw effects against p-values, a panel per contrast.

    Parameters
    ----------
    result
        As :func:`~cytovi_workflow.tl.compare` returned it.
    tests
        `abundance` or `state`.
    level
        The level of population. Default: `cell_type`, which includes the lineages.
    """
    with sketch() as section:
        show_volcano(section, result, _level(result, level), tests)
        return section.axes()


def donors(result: Result, tests: Tests = "abundance", *, level: str | None = None) -> Any:
    """Draw each donor's values for the smallest p-values; for survival, Kaplan-Meier curves.

    Parameters
    ----------
    result
        As :func:`~cytovi_workflow.tl.compare` returned it.
    tests
        `abundance` for the populations' shares, or `state` for the markers' means.
    level
        The level of population. Default: `cell_type`, which includes the lineages.
    """
    with sketch() as section:
        show_donors(section, result, _level(result, level), tests)
        return section.axes()


def samples(
    adata: AnnData,
    color: str | Sequence[str] = (),
    *,
    populations: str | None = None,
    sample_key: str | None = None,
) -> Any:
    """Draw the samples by the principal components of their population shares and marker means.

    Parameters
    ----------
    adata
        Cells with populations.
    color
        Columns of `obs` with one value a sample. Default: condition, batch, panel and donor.
    populations
        The column of `obs` that names populations. Default: `cell_type`, or else `cluster`.
    sample_key
        The column that names the samples. Default: as :func:`~cytovi_workflow.tl.integrate` was
        told, else `sample`.
    """
    columns = [color] if isinstance(color, str) else list(color)
    sheet, summaries = summarised(adata, populations, sample_key=sample_key)
    with sketch() as section:
        show_samples(section, sheet, summaries, columns, usual=not columns)
        return section.axes()
