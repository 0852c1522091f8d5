"""What ingest did to one sample, kept beside its events for the cohort's QC."""

from pydantic import BaseModel

from cytovi_workflow.ingest.channels import Channel


class Histogram(BaseModel):
    axis: str
    low: float
    high: float
    kept: list[int]
    removed: list[int]


class Step(BaseModel):
    name: str
    events_in: int
    events_out: int
    histogram: Histogram | None = None


class GateCount(BaseModel):
    population: str
    events: int
    flowjo_events: int | None


class Record(BaseModel):
    technology: str
    events_in_file: int
    compensation: str
    channels: list[Channel]
    steps: list[Step]
    gates: list[GateCount] = []
    notes: list[str] = []
