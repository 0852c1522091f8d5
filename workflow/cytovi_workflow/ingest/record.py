"""What ingest did to one sample, kept beside its events for the cohort's QC."""

from pydantic import BaseModel

from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.controls.matrix import Matrix


class Histogram(BaseModel):
    axis: str
    low: float
    high: float
    kept: list[int]
    removed: list[int]


class Loss(BaseModel):
    """Among up to 20,000 events: those clearly positive for a marker, and the others."""

    events: int
    removed: int
    other_events: int
    others_removed: int


class Step(BaseModel):
    name: str
    events_in: int
    events_out: int
    histogram: Histogram | None = None
    by_marker: dict[str, Loss] = {}
    live: float | None = None
    """Of the step `dead`: the dye in the cells taken to be alive, in arcsinh units."""


class GateCount(BaseModel):
    population: str
    events: int | None
    flowjo_events: int | None
    problem: str = ""
    """Why the gate could not be evaluated."""


class Record(BaseModel):
    technology: str
    events_in_file: int
    compensation: str
    matrix: Matrix | None = None
    channels: list[Channel]
    steps: list[Step]
    gates: list[GateCount] = []
    notes: list[str] = []
