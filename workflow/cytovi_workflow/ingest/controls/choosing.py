"""Which matrix a flow file gets from its controls, made once for all files that share them."""

from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import COPIES, Channel, assign_channels
from cytovi_workflow.ingest.controls import faults
from cytovi_workflow.ingest.controls.making import Made, doubts_of, make_matrix
from cytovi_workflow.ingest.controls.matrix import Matrix, read_spectra
from cytovi_workflow.ingest.detectors import bare
from cytovi_workflow.ingest.plan import PlannedFile, SamplePlan
from cytovi_workflow.ingest.planning import scale, technology
from cytovi_workflow.ingest.request import MATRIX_KEYWORDS, Request
from cytovi_workflow.sheets.controls import Control


def _is_processed(file: PlannedFile) -> bool:
    """Whether it is plainly unmixed, compensated or transformed already."""
    return (
        file.technology == "spectral"
        or any(bare(detector) != detector for detector in file.source.detectors)
        or file.source.keywords.get("CREATOR") == "cytovi-workflow"
        or scale.Spread.of(file).look == "transformed"
    )


def _detectors(file: PlannedFile) -> list[Channel]:
    """Of fluorescence, whether or not a dye is read in them."""
    return [
        channel
        for channel in file.channels
        if channel.role not in ("scatter", "time", "length") and not channel.is_scatter
        if channel.reason not in COPIES and channel.pulse[1] != "W"
        if channel.reason != "not an antibody" or channel.pulse[1]
    ]


class Matrices:
    """Remembers each set of controls' matrix, or its faults."""

    def __init__(self) -> None:
        self.made: dict[object, Made | WorkflowError] = {}

    def _once(self, controls: list[Control], file: PlannedFile, raw: list[Channel]) -> Made:
        channels = raw or _detectors(file)
        key = (*controls, *((channel.detector, channel.name) for channel in channels))
        if key not in self.made:
            try:
                self.made[key] = make_matrix(controls, file, channels, bool(raw))
            except WorkflowError as error:
                self.made[key] = error
        if isinstance(made := self.made[key], WorkflowError):
            raise made
        return made

    def of(self, request: Request, source: Source) -> tuple[Matrix | None, list[str]]:
        """With notes for the plan. A matrix that is asked for by name wins over controls."""
        controls = [control for control in request.controls if control.kind != "single_stain_pool"]
        named = request.spillover or request.compensation.matrix
        if not controls and named in (None, "none", *MATRIX_KEYWORDS):
            return None, []
        channels, _ = assign_channels(source.detectors, source.stains, request.rows)
        file = PlannedFile(source, SamplePlan(channels=channels))
        file.plan.technology = request.transform.technology or technology.guess(file).technology
        has_channels = any(control.channel for control in controls)
        raw = technology.raw_spectra(file.plan, or_filters=bool(controls) and not has_channels)
        if raw and named not in (None, "none", *MATRIX_KEYWORDS):
            made = Made(read_spectra(Path(str(named)), [channel.detector for channel in raw]))
        elif not controls or not file.plan.is_fluorescence:
            return None, []
        elif not raw and (named or request.compensation.source != "auto"):
            return None, ["The controls were not used, since `compensation` or `spillover` is set."]
        elif not raw and _is_processed(file):
            return None, ["The controls were not used: the values are unmixed or compensated."]
        else:
            made = self._once(controls, file, raw)
        matrix = made.matrix
        found = [*faults.other_gains(faults.gains(source, matrix.detectors), made.gains, matrix)]
        if raw:
            found += faults.unexplained(source, matrix)
        return matrix, made.doubts + doubts_of(found)
