"""Diffusion map, DPT and Palantir pseudotime, and CellRank fates, all on one graph."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.sparse.linalg import splu

from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.core.errors import WorkflowError

try:
    import cellrank
    import palantir
    import scanpy
except ModuleNotFoundError as error:
    raise WorkflowError(
        f"`trajectory` needs {error.name}. Install cytovi-workflow[trajectory], or use --sdm conda."
    ) from None

DIFFUSION_COMPONENTS = 10
WAYPOINTS = 500
TERMINAL_CELLS = 30


@dataclass
class Ordering:
    """Tables with one row per cell that the graph links to the start, indexed by its position."""

    diffusion: pd.DataFrame
    pseudotime: pd.DataFrame
    """Columns `palantir` and `dpt`, from 0 to 1."""
    fates: pd.DataFrame


def _linked_to_start(graph: sparse.csr_matrix, start: np.ndarray) -> np.ndarray:
    _, component = sparse.csgraph.connected_components(graph, directed=False)
    return np.flatnonzero(component == np.bincount(component[start]).argmax())


def _diffusion_space(cells: AnnData) -> np.ndarray:
    """Diffusion components, weighted so that distances sum random walks of every length."""
    cells.uns["neighbors"] = {"connectivities_key": "connectivities", "distances_key": "distances"}
    scanpy.tl.diffmap(cells, DIFFUSION_COMPONENTS)
    vectors = cells.obsm["X_diffmap"].astype(float)
    values = cells.uns["diffmap_evals"][1:].astype(float)
    # Dividing by the stationary vector takes each cell's number of edges out of its position.
    return vectors[:, 1:] / vectors[:, :1] * values / (1 - values).clip(1e-7)


def _root(space: np.ndarray, start: np.ndarray, ends: list[np.ndarray]) -> int:
    """The start cell farthest from the ends. Wrongly named cells tend to lie nearer."""
    centres = np.stack([np.median(space[end], axis=0) for end in ends])
    distance = np.linalg.norm(space[start, None] - centres, axis=2).min(axis=1)
    return int(np.flatnonzero(start)[distance.argmax()])


def _latest(pseudotime: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The cells at which a fate is sealed: the last of an end population, and at most half."""
    rows = np.flatnonzero(members)
    return rows[np.argsort(-pseudotime[rows])][: min(TERMINAL_CELLS, (len(rows) + 1) // 2)]


def _fates(cells: AnnData, time_key: str, ends: dict[str, np.ndarray]) -> np.ndarray:
    if len(ends) == 1:
        return np.ones((cells.n_obs, 1))
    kernel = cellrank.kernels.PseudotimeKernel(cells, time_key=time_key)
    # The soft scheme keeps every edge, so no cell is trapped short of an end.
    kernel.compute_transition_matrix("soft", n_jobs=1, show_progress_bar=False)
    steps, time = sparse.csr_matrix(kernel.transition_matrix), cells.obs[time_key].to_numpy()
    fates = np.zeros((cells.n_obs, len(ends)))
    for column, members in enumerate(ends.values()):
        fates[_latest(time, members), column] = 1
    moving = ~fates.any(axis=1)
    # CellRank's solvers are dense, or iterative and fail on a probability just below 0.
    system = sparse.identity(moving.sum()) - steps[moving][:, moving]
    factors = splu(
        system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    fates[moving] = factors.solve(steps[moving] @ fates)
    return fates.clip(0, 1)


def order_cells(
    points: np.ndarray,
    start: np.ndarray,
    ends: dict[str, np.ndarray],
    settings: Trajectory,
    seed: int,
) -> Ordering:
    """`start` and each of `ends` mark a population's rows in `points`."""
    graph = palantir.utils.compute_kernel(
        pd.DataFrame(points), settings.neighbours, backend="sklearn"
    )
    linked = _linked_to_start(graph, start)
    graph, start = graph[linked][:, linked], start[linked]
    ends = {name: members[linked] for name, members in ends.items()}
    for name, members in ends.items():
        if not members.any():
            raise WorkflowError(
                f"No chain of similar cells leads from trajectory.start to '{name}', so they are "
                "not one continuum here. Check trajectory.exclude, or raise trajectory.neighbours."
            )

    cells = AnnData(points[linked], obsp={"connectivities": graph})
    space = _diffusion_space(cells)
    root = _root(space, start, list(ends.values()))
    # scanpy's DPT takes eigenvalues above 0.9994 for 1, and so drops a long lineage's main axes.
    dpt = np.linalg.norm(space - space[root], axis=1)
    cells.obs["dpt"] = dpt / dpt.max()
    cells.obs["palantir"] = palantir.core.run_palantir(
        pd.DataFrame(space, cells.obs_names),
        cells.obs_names[root],
        terminal_states=[cells.obs_names[_latest(dpt, end)[0]] for end in ends.values()],
        knn=settings.neighbours,
        num_waypoints=min(WAYPOINTS, cells.n_obs // 2),
        n_jobs=1,
        # Stretching each component to 0..1 would weigh noise across a branch like its length.
        scale_components=False,
        use_early_cell_as_start=True,
        seed=seed,
    ).pseudotime
    return Ordering(
        diffusion=pd.DataFrame(space[:, :3] / dpt.max(), linked, ["dc1", "dc2", "dc3"]),
        pseudotime=cells.obs[["palantir", "dpt"]].set_axis(linked),
        fates=pd.DataFrame(_fates(cells, settings.pseudotime, ends), linked, list(ends)),
    )
