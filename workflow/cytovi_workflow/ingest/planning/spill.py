"""Which spillover matrix a file has, and whether the cohort's values still need it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.ingest import compensate
from cytovi_workflow.ingest.detectors import bare
from cytovi_workflow.ingest.mass.counts import CountCompensator
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.request import MATRIX_KEYWORDS, Request

if TYPE_CHECKING:
    from cytovi_workflow.ingest.workspace import Gating

NO_MATRIX, IDENTITY = "none: the file has no matrix", "none: the matrix is the identity"


@dataclass
class Evidence:
    """What one file's values say of the matrix that would be applied to them."""

    compensator: compensate.Compensator
    is_asked_for: bool
    missing: int
    pairs: int


def find_gating(file: PlannedFile, request: Request) -> "Gating | None":
    if not (workspace := request.cleaning.workspace) or file.technology == "citeseq":
        return None
    # FlowKit takes seconds to import.
    from cytovi_workflow.ingest.workspace import Gating, find_sample

    if (sample := find_sample(workspace, file.source)) is not None:
        return Gating(workspace, file.source, sample)
    if workspace.population:
        raise WorkflowError(f"Its file is not in the workspace {workspace.file}.")
    return None


def _spills(spillover: compensate.Spillover, file: PlannedFile) -> np.ndarray:
    """The matrix under the file's channels, so that two with other orders can be compared."""
    found = compensate.align(spillover, file.source)
    matrix = np.eye(len(file.channels))
    matrix[np.ix_(found.columns[: len(found.matrix)], found.columns)] = found.matrix
    return matrix


def _from_header(file: PlannedFile) -> compensate.Spillover | None:
    matrices = compensate.from_keywords(file.source)
    real = [matrix for matrix in matrices if not matrix.is_identity]
    for other in real[1:]:
        if not np.allclose(_spills(real[0], file), _spills(other, file), atol=0.005):
            first, second = (matrix.origin.split()[-1] for matrix in (real[0], other))
            raise WorkflowError(
                f"Its {first} and {second} are different matrices. Choose one: "
                f"`compensation: {{matrix: {first}}}` or `compensation: {{matrix: {second}}}`."
            )
    if real and len(real) < len(matrices):
        note = f"One matrix in the header is the identity, so {real[0].origin} was taken."
        file.notes.extend({note} - set(file.notes))
    return next(iter(real or matrices), None)


def find_matrix(file: PlannedFile, request: Request) -> compensate.Spillover | None:
    if file.plan.matrix:
        return file.plan.matrix.spillover
    wanted, named = request.compensation.source, request.spillover or request.compensation.matrix
    if named in MATRIX_KEYWORDS:
        found = next(iter(compensate.from_keywords(file.source, [named])), None)
    elif named:
        return compensate.from_table(Path(named))
    elif wanted != "file" and file.gating and file.gating.spillover:
        return file.gating.spillover
    else:
        found = None if wanted == "workspace" else _from_header(file)
    if found is None and wanted != "auto" and file.technology == "flow":
        raise WorkflowError(f"compensation.source is '{wanted}', but that has no spillover matrix.")
    return found


def compensator_for(file: PlannedFile, spillover: compensate.Spillover) -> compensate.Compensator:
    found = compensate.align(spillover, file.source)
    return CountCompensator(found.columns, found.matrix) if file.technology == "cytof" else found


def _choose(file: PlannedFile, request: Request) -> compensate.Spillover | str:
    """The matrix that the header and the settings point to, or why there is none."""
    is_automatic = request.compensation.source == "auto" and not request.spillover
    if (matrix := file.plan.matrix) and matrix.unmixes:
        return f"unmixed with {matrix.origin}"
    if (request.spillover or request.compensation.source) == "none":
        return "none: switched off"
    if any(bare(detector) != detector for detector in file.source.detectors):
        return "none: a compensated export"
    if is_automatic and file.technology == "spectral" and not file.gating:
        return "none: unmixed spectral data"
    spillover = find_matrix(file, request)
    if not file.plan.is_fluorescence and not (
        spillover and set(compensate.find_columns(spillover, file.source)) - {None}
    ):
        return "none: not fluorescence"
    if spillover is None:
        return NO_MATRIX
    return IDENTITY if spillover.is_identity else spillover


def propose(file: PlannedFile, request: Request) -> Evidence | None:
    """Write into the plan what the file alone suggests."""
    spillover = _choose(file, request)
    if isinstance(spillover, str):
        file.plan.compensation = spillover
        return None
    # Controls are in the sheet for the whole cohort, some of which may be compensated already.
    is_found = spillover.is_embedded or file.plan.matrix
    is_asked_for = not is_found or request.compensation.source != "auto"
    columns = set(compensate.find_columns(spillover, file.source))
    if done := [c.name for c in file.antibodies if not c.is_raw and c.column in columns]:
        if (
            request.compensation.source != "auto"
            or request.spillover
            or request.compensation.matrix
        ):
            raise WorkflowError(
                f"A spillover matrix works on raw values, but {some(done)} look transformed. "
                "Set `compensation: {source: none}`, or export the raw values."
            )
        file.plan.compensation = "none: the values are already transformed"
        return None
    compensator = compensator_for(file, spillover)
    file.plan.compensation = f"from {spillover.origin}"
    return Evidence(compensator, is_asked_for, *compensator.missing_spill(file.source.preview))


def _was_applied(found: list[Evidence]) -> bool | None:
    """None where no file has events bright enough to tell."""
    if not (telling := [one for one in found if one.pairs]):
        return None
    missing, pairs = np.mean([(one.missing, one.pairs) for one in telling], axis=0)
    # Markers of the same cells hide each other's missing spill, and one entry may be wrong.
    return bool(missing >= 0.75 * min(2, pairs) and missing > pairs / 5)


def _is_surely_raw(missing: int, pairs: int) -> bool:
    return pairs >= 2 and missing == 0


def settle(
    plans: Mapping[str, SamplePlan],
    evidence: Mapping[str, Evidence],
    preview: Callable[[str], np.ndarray],
) -> dict[str, str]:
    """Treat alike the files with the same channels and matrix. Returns problems by sample."""
    by_matrix = defaultdict(list)
    for name, one in evidence.items():
        by_matrix[one.is_asked_for, one.compensator.matrix.tobytes()].append(name)
    overall = _was_applied(list(evidence.values()))
    problems: dict[str, str] = {}
    for (is_asked_for, _), names in by_matrix.items():
        found = {name: evidence[name] for name in names}
        raw = [name for name, one in found.items() if _is_surely_raw(one.missing, one.pairs)]
        done = [name for name, one in found.items() if one.missing >= max(2, one.pairs / 2)]
        if raw and done and not is_asked_for:
            problem = (
                f"The values lack the spill that the matrix predicts, but {some(raw, 2)} have it. "
                "If these were compensated before saving, write `none` for them in a `spillover` "
                "column of the sample sheet. If not, set `compensation: {source: file}`."
            )
            problems |= dict.fromkeys(done, problem)
            continue
        verdict = _was_applied(list(found.values()))
        is_applied = overall if verdict is None else verdict
        for name in names if is_applied else done:
            plan = plans[name]
            finding = f"The values lack the spill that {plan.compensation[5:]} predict"
            finding += "s" * (plan.matrix is None)
            if is_applied and not is_asked_for:
                plan.compensation = "none: the values are already compensated"
                key = "compensation.matrix" if plan.matrix else "compensation.source: file"
                plan.notes.append(
                    f"{finding}, so they were taken as already compensated. "
                    f"`{key}` applies the matrix anyway."
                )
            else:
                plan.notes.append(f"{finding}. It was applied: were they already compensated?")

    compensated = sorted(name for name in evidence if plans[name].compensates)
    for name, plan in plans.items() if compensated else ():
        if plan.compensation in (NO_MATRIX, IDENTITY):
            others = evidence[compensated[0]].compensator
            if _is_surely_raw(*others.missing_spill(preview(name))):
                problems[name] = (
                    f"The file has no matrix, but shows the spill that '{compensated[0]}' is "
                    "compensated for. In a `spillover` column of the sample sheet, give it a "
                    "matrix, or `none` to leave it as it is."
                )
    return problems
