import numpy as np
import pytest

from cytovi_workflow.config.model import Recipe, Training
from cytovi_workflow.model.fit import fit
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells


@pytest.fixture(scope="session")
def two_panels():
    """Simulated: 6 donors in 2 batches and 2 panels, with labels and covariates."""
    cells = simulate_cells(crossed_design(donors=6, batches=2, panels=2), events=400)
    donor = cells.obs["donor"].cat.codes
    cells.obs["label"] = cells.obs["population"].cat.remove_unused_categories()
    cells.obs["site"] = np.where(donor < 2, "north", "south")
    cells.obs["age"] = 30.0 + 7 * donor
    return cells


@pytest.fixture(scope="session")
def fitted(two_panels):
    return fit(two_panels, Recipe(training=Training(steps=600, device="cpu")))
