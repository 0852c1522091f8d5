"""Markers without signal in a batch: a failed stain, or nothing there to stain."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.model import Model
from cytovi_workflow.core import keys
from cytovi_workflow.model.correction.comparison import Comparison, conditions
from cytovi_workflow.model.correction.curves import column_quantiles
from cytovi_workflow.model.correction.matching import find_states, marker_ranges, roughly_aligned
from cytovi_workflow.model.layout import Layout

FAILED_IN, SILENT_IN = "failed_in", "silent_in"
"""Columns of `var`: the batches in which a marker's stain failed, or it merely has no signal."""
LOW, TOP = 0.1, 0.995
FEWEST_CELLS = 200
# A batch's brightest cells, as a share of the other batches': no signal, and worth a closer look.
SILENT, DIM = 0.25, 0.5
STATES = 24
# A stain failed if this share of the cells are of kinds that are positive elsewhere, and they stand
# out by less than this share of what they do there.
EXPECTED_SHARE, LOST_CONTRAST = 0.01, 0.15
log = logging.getLogger(__name__)


class Signal:
    """How bright each group's markers are. Arrays are groups by markers."""

    def __init__(self, plan: Comparison, values: np.ndarray, technology: np.ndarray) -> None:
        self.plan, self.values, self.technology = plan, values, technology
        found = [column_quantiles(values[rows], (0, LOW, 0.5, TOP, 1)) for rows in plan.members]
        least, low, self.middle, self.top, most = np.stack(found, axis=1)
        # The level of unstained cells is taken over markers, as some are positive on every cell.
        lowest = pd.DataFrame(low).groupby(technology).transform("min")
        self.floor = lowest.median(axis=1).to_numpy()[:, None]
        self.span = self.top - self.floor
        self.usual = pd.DataFrame(self.span).groupby(technology).transform("quantile", 0.9).values
        is_large = np.c_[[len(rows) >= FEWEST_CELLS for rows in plan.members]]
        self.dim = is_large & (self.span < DIM * self.usual)
        self.constant = self.dim & (least == most)
        self.silent = self.dim & (self.span < SILENT * self.usual)

    @property
    def is_background(self) -> np.ndarray:
        """Per marker: silent in half of the groups, and a faint glow on all cells in the rest."""
        rest = ~np.isnan(self.span) & ~self.silent
        faint = self.span < DIM * np.nanmedian(self.usual)
        glow = faint & (self.middle - self.floor > self.span / 3)
        return (self.silent.sum(axis=0) >= rest.sum(axis=0)) & (glow | ~rest).all(axis=0)

    def _has_failed(self, group: int, marker: int, state: np.ndarray, alike: np.ndarray) -> bool:
        """Whether cells that their other markers show to be positive are no brighter than any."""
        plan, column = self.plan, self.values[:, marker] - self.floor[group]
        stained = (self.technology == self.technology[group]) & ~self.dim[:, marker]
        others, own = stained[plan.group] & alike & ~np.isnan(column), plan.members[group]
        medians = pd.Series(column[others]).groupby([state[others], plan.sample[others]]).median()
        # In nearly all samples: a marker that only some patients have is no stain's fault.
        levels = medians.groupby(level=0).quantile(0.2)
        positive = levels.index[levels > DIM * self.usual[group, marker]]
        expected = np.isin(state[own], positive)
        if expected.mean() < EXPECTED_SHARE:
            return False

        def contrast(rows: np.ndarray) -> float:
            inside = np.isin(state[rows], positive)
            rest = np.quantile(column[rows][~inside], 0.25) if inside.mean() < 0.8 else 0
            return float(np.nanmedian(column[rows][inside]) - rest)

        return contrast(own) < LOST_CONTRAST * contrast(np.flatnonzero(others))

    def failed(self, condition: np.ndarray, seed: int) -> np.ndarray:
        """`condition` has a code per cell. One donor alone may truly have lost an antigen."""
        plan, found = self.plan, self.constant.copy()
        doubtful = self.dim & ~found & (plan.support > 1)[:, None] & ~self.is_background
        shared = ~np.isnan(self.values).any(axis=0)
        for marker in np.flatnonzero(doubtful.any(axis=0)).tolist():
            if not (telling := shared & (np.arange(len(shared)) != marker)).any():
                continue
            values = self.values[:, telling]
            points = roughly_aligned(plan, values / marker_ranges(values))
            state = find_states(points, STATES, seed).assign(points)[1]
            for group in np.flatnonzero(doubtful[:, marker]).tolist():
                alike = np.isin(condition, condition[plan.members[group]])
                found[group, marker] = self._has_failed(group, marker, state, alike)
        return found


def without_failed_stains(cells: AnnData, settings: Model, seed: int) -> AnnData:
    """With NaN where a stain failed, and the batches named in `var`. `cells` are not changed."""
    layout = Layout.of(cells, Model())
    if settings.correction != "curves" or len(layout.groups) == 1:
        return cells
    groups = layout.group_codes(cells.obs)
    plan = Comparison.of(cells.obs, groups, int(np.sum(layout.backbone)), seed)
    technology = np.array([group.technology for group in layout.groups])
    signal = Signal(plan, np.asarray(cells.X[plan.rows], dtype=np.float32), technology)
    if not signal.dim.any():
        return cells
    failed = signal.failed(pd.factorize(conditions(cells.obs.iloc[plan.rows]))[0], seed)
    # The markers that the user chose to encode stay, and so does some link between the batches.
    if settings.encoder_markers:
        failed &= ~np.array(Layout.of(cells, settings).encoded)
    failed &= (layout.backbone & ~failed.any(axis=0)).any()
    cells, several = cells.copy(), layout.level_of_groups(keys.PANEL).any()
    names = np.array([f"{g.batch} ({g.panel})" if several else g.batch for g in layout.groups])
    for column, found in {FAILED_IN: failed, SILENT_IN: signal.silent & ~failed}.items():
        if found.any():
            cells.var[column] = pd.Categorical([", ".join(names[own]) for own in found.T])
    for group, marker in np.argwhere(failed):
        cells.X[groups == group, marker] = np.nan
        log.warning(
            "The stain for %s failed in %s: it counts as not measured there.",
            layout.markers[marker],
            names[group],
        )
    cells.var[keys.BACKBONE] = ~np.isnan(cells.X).any(axis=0)
    return cells
