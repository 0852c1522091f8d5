"""What the training job of `cytovi-workflow doctor` finds."""

from pydantic import BaseModel

# A GPU's rounding may take a fit as far off as another seed does. Between seeds, the CPU's own
# ELBO has a deviation of 0.2, and its distances correlate at 0.999.
ELBO_TOLERANCE, LEAST_AGREEMENT = 2, 0.98


class Fit(BaseModel, ser_json_inf_nan="constants"):
    steps_per_second: float
    elbo: float


class Trial(BaseModel, ser_json_inf_nan="constants"):
    cpu: Fit
    fault: str
    """Why there is no fit on a GPU."""
    is_at_hand: bool
    card: str = ""
    gpu: Fit | None = None
    agreement: float = 0
    """The correlation of the two fits' distances between cells."""

    @property
    def agrees(self) -> bool:
        return (
            self.gpu is not None
            and abs(self.gpu.elbo - self.cpu.elbo) <= ELBO_TOLERANCE
            and self.agreement >= LEAST_AGREEMENT
        )
