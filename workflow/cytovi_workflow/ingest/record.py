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


class Normalisation(BaseModel, frozen=True):
    """What the plan does about a mass cytometer's sensitivity."""

    beads: str = ""
    """The kind that the file holds."""
    level: float | None = None
    """What they are brought to, where 1 is the standard."""
    gain: float = 1
    """For a file without beads, among files that have them."""
    reason: str = ""
    """Why the file is left as it is."""


class BeadTrace(BaseModel):
    """The beads' median level in stretches of the run, from 0 to 1."""

    beads: int
    time: list[float]
    before: list[float]
    after: list[float]


class Barcode(BaseModel):
    name: str
    cutoff: float
    events: int
    separations: list[int]
    """A histogram of all events that are nearest to this code."""


class Pool(BaseModel):
    file: str = ""
    events: int
    barcodes: list[Barcode]


class Record(BaseModel):
    technology: str
    events_in_file: int
    """Of a pool, those with the sample's barcode."""
    normalisation: Normalisation = Normalisation()
    beads: BeadTrace | None = None
    barcode: str = ""
    pool: Pool | None = None
    compensation: str
    matrix: Matrix | None = None
    channels: list[Channel]
    steps: list[Step]
    gates: list[GateCount] = []
    notes: list[str] = []
