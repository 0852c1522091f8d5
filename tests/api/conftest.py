import matplotlib as mpl
import pytest
from matplotlib import pyplot

import cytovi_workflow as cw
from cytovi_workflow.simulate.design import crossed_design
from cytovi_workflow.simulate.memory import simulate_cells

mpl.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def foreign():
    """Simulated cells as a user has them: none of the workflow's columns, and runs as numbers."""
    cells = simulate_cells(crossed_design(donors=6, batches=2, panels=2), events=250)
    cells.obs = cells.obs[["population", "donor", "condition"]].assign(
        run=cells.obs["batch"].cat.codes.astype(int), tube=cells.obs["sample"]
    )
    cells.var, cells.uns = cells.var[[]], {}
    return cells


@pytest.fixture(scope="session")
def integrated(foreign):
    adata = foreign.copy()
    return adata, cw.tl.integrate(adata, "run", sample_key="tube", training={"steps": 300})
