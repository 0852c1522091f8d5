"""Fit the curves that bring each new batch onto a reference's scale."""

import json

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.mapping import Mapping
from cytovi_workflow.config.model import Model, Outputs
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.model.correction.comparison import Comparison
from cytovi_workflow.model.correction.correction import first_gains, is_counted
from cytovi_workflow.model.correction.curves import Curves
from cytovi_workflow.model.correction.matching import fit_curves
from cytovi_workflow.model.correction.shifts import TAPER
from cytovi_workflow.model.correction.signal import Signal
from cytovi_workflow.model.layout import Group, Layout
from cytovi_workflow.model.scaling import Scaler
from cytovi_workflow.reference.atlas import Atlas
from cytovi_workflow.reference.description import Description
from cytovi_workflow.reference.mapped import Adaptation, CommonModel, Curve, MappedModel, along
from cytovi_workflow.reference.novelty import novelty

FEWEST_CELLS = 100
MOST_CELLS = 20_000
# A prediction that varies less than this, in units of the marker's range, says little of its gain.
INFORMATIVE_SD = 0.1
GAINS = (0.5, 2)
STIFFNESSES = (1, 3, 10)
# A new population is large at this share. Its core is at least this much as novel as its median.
LARGE_SHARE, CORE = 0.25, 0.7


def with_reference_markers(cells: AnnData, description: Description) -> AnnData:
    """The reference's markers in its order and spelling, then the others that all samples have."""
    values = cells.to_df()
    has = values.notna().groupby(cells.obs[keys.SAMPLE], observed=True).any()
    measured = {str(sample): list(row.index[row]) for sample, row in has.iterrows()}
    if problems := list(description.marker_problems(measured)):
        raise WorkflowError("\n".join(problems))
    spelling = {marker_key(name): name for name in description.markers}
    names = {name: spelling.get(marker_key(name), name) for name in values}
    extra = [name for name in has.columns[has.all()] if marker_key(name) not in spelling]
    values = values.rename(columns=names).reindex(columns=[*description.markers, *extra])
    transforms = {
        panel: {names[name]: transform for name, transform in own.items()}
        for panel, own in json.loads(cells.uns.get("transforms", "{}")).items()
    }
    return AnnData(
        np.ascontiguousarray(values, dtype=np.float32),
        obs=cells.obs.copy(),
        var=values.notna().all().to_frame(keys.BACKBONE),
        uns={"transforms": json.dumps(transforms)},
    )


def scaling_curves(
    model: CohortModel, group: Group, values: np.ndarray, apart: bool
) -> dict[int, Curve]:
    """Curves that scale as the reference did its own batches of this technology.

    A batch is scaled by its own values if `apart`, or where the reference has no such batch.
    """
    scaler, method = model.inputs.scaler, model.inputs.recipe.scaling.method
    alike = [other.technology == group.technology and not apart for other in model.layout.groups]
    own = Scaler.fit(values, np.zeros(len(values), dtype=int), np.zeros(1), method).common
    theirs = Scaler(scaler.knots[alike]).common
    source, target = np.where(np.isnan(theirs), own, theirs)[:, [0, -1]], scaler.common[:, [0, -1]]
    joined = {} if apart else _technology_curves(model, group)
    return {
        column: joined.get(column)
        or Curve(source=source[column].tolist(), target=target[column].tolist())
        for column in np.flatnonzero(~np.isnan(own[:, 0])).tolist()
    }


def _through(knots: np.ndarray, levels: np.ndarray, gain: float) -> Curve:
    """Past the outer knots, the slope is `gain`."""
    width = np.ptp(knots)
    source = np.r_[knots[0] - width, knots, knots[-1] + width]
    target = np.r_[levels[0] - gain * width, levels, levels[-1] + gain * width]
    return Curve(source=source.tolist(), target=target.tolist())


def _technology_curves(model: CohortModel, group: Group) -> dict[int, Curve]:
    """Where the reference joined technologies: the mean curve of its batches of this one."""
    correction, layout = model.inputs.correction, model.layout
    alike = np.array([other.technology == group.technology for other in layout.groups])
    if not correction or alike.all():
        return {}
    curves, found = correction.curves, {}
    for index, column in enumerate(correction.columns.tolist()):
        if len(own := np.flatnonzero(alike & layout.measured[:, column])):
            knots, levels = (x[own, index].mean(axis=0) for x in (curves.knots, curves.levels))
            found[column] = _through(knots, levels, curves.gain[own[0], index])
    return found


def _adapt_encoded(
    model: CohortModel,
    group: Group,
    values: np.ndarray,
    samples: np.ndarray,
    atlas: Atlas,
    seed: int,
) -> dict[int, Curve]:
    """The curves of a training cohort's correction, with the reference as the common scale."""
    columns, theirs = np.flatnonzero(model.layout.encoded), atlas.values[:MOST_CELLS]
    parts, plan = [theirs, values[:, columns]], Comparison.of_two(len(theirs), samples)
    both, shares = np.concatenate(parts), np.outer([1, 0], np.ones(len(columns)))
    is_new = any(other.technology != group.technology for other in model.layout.groups)
    gains = first_gains(plan, both, np.array([False, is_new]), shares)
    counted = np.c_[[is_counted("", theirs), is_counted(group.technology, values)]]
    start = Curves.straight(parts, gains, counted)
    encoded = np.ones(len(columns), dtype=bool)
    # All new samples may have a population that the reference lacks, so their number says nothing
    # of how far a curve may bend. A median of fits is also safe from one that goes astray.
    fits = [
        fit_curves(plan, both, start, encoded, shares, np.full(2, stiffness), seed + 100 * index)[0]
        for index, stiffness in enumerate(STIFFNESSES)
    ]
    curves = Curves.median(fits)
    curves.moves[Signal(plan, both, np.array([False, is_new])).silent] = 0
    fitted = map(_through, curves.knots[1], curves.levels[1], curves.gain[1])
    return dict(zip(columns.tolist(), fitted, strict=True))


def _known_cells(atlas: Atlas, values: np.ndarray, seed: int) -> np.ndarray:
    """All but a large new population, which would hide the normal cells that it resembles."""
    scores = novelty(atlas, values, seed)
    if (scores > 1).mean() < LARGE_SHARE:
        return np.ones(len(scores), dtype=bool)
    return scores < max(1, CORE * np.median(scores[scores > 1]))


def _adapt_others(
    curves: dict[int, Curve], values: np.ndarray, common: CommonModel, atlas: Atlas, counted: bool
) -> dict[int, Curve]:
    """Outside the backbone, a gain and offset undo the line from imputed to measured values.

    Backbone markers kept from the encoder stay as they are, as in a trained model.
    """
    layout, moved = common.layout, along(curves, values)
    columns = [column for column in curves if not layout.backbone[column]]
    familiar = moved[atlas.distance(moved[:, layout.encoded]) <= 1] if columns else moved[:0]
    if len(familiar) < FEWEST_CELLS:
        return {}
    hidden = np.where(layout.backbone, familiar, np.nan)
    imputed = common.express(hidden, pd.DataFrame(), Outputs())[1][keys.CORRECTED]
    found = {}
    for column in columns:
        pair = pd.DataFrame(
            {"imputed": imputed[:, column], "measured": familiar[:, column]}
        ).dropna()
        if len(pair) < FEWEST_CELLS:
            continue
        line = curves[column]
        doubt = (INFORMATIVE_SD * np.ptp(line.target)) ** 2
        variance, covariance = pair.cov().iloc[0]
        gain = np.clip((covariance + doubt) / (variance + doubt), *GAINS)
        target = (np.array(line.target) - pair["measured"].mean()) / gain + pair["imputed"].mean()
        found[column] = Curve(source=line.source, target=target.tolist())
        if counted:
            # Zeros stay, and the line is joined from there.
            knots = np.array([0, TAPER, 2 * TAPER])
            levels = found[column](knots).clip(0.1 * knots) * (knots > 0)
            found[column] = Curve(source=knots.tolist(), target=levels.tolist())
    return found


def adapt(
    cells: AnnData, model: CohortModel, atlas: Atlas, settings: Mapping, seed: int
) -> MappedModel:
    """`cells` have the markers that `with_reference_markers` gives them."""
    layout, common = Layout.of(cells, Model()), CommonModel.of(model)
    codes = layout.group_codes(cells.obs)
    adapting, rng = settings.method == "adapt", np.random.default_rng(seed)
    apart = not adapting and model.inputs.recipe.scaling.by == keys.BATCH
    fitted = []
    for code, group in enumerate(layout.groups):
        rows = np.flatnonzero((codes == code) & ~cells.obs[keys.TOP_UP].to_numpy())
        curves = scaling_curves(model, group, cells.X[rows, : len(model.layout.markers)], apart)
        if adapting and len(rows) >= FEWEST_CELLS:
            rows = rng.permutation(rows)[:MOST_CELLS]
            values = cells.X[rows, : len(model.layout.markers)]
            samples = pd.factorize(cells.obs[keys.SAMPLE].iloc[rows])[0]
            curves |= _adapt_encoded(model, group, values, samples, atlas, seed)
            known = _known_cells(atlas, along(curves, values)[:, model.layout.encoded], seed)
            if FEWEST_CELLS <= known.sum() < len(known):
                samples = pd.factorize(samples[known])[0]
                curves |= _adapt_encoded(model, group, values[known], samples, atlas, seed)
            counted = is_counted(group.technology, values)
            curves |= _adapt_others(curves, values, common, atlas, counted)
        fitted.append(curves)
    # A marker is imputed on the scale that it has in the batch's other panels.
    for group, curves in zip(layout.groups, fitted, strict=True):
        for other, theirs in zip(layout.groups, fitted, strict=True):
            if (other.batch, other.technology) == (group.batch, group.technology):
                curves.update(theirs | curves)
    return MappedModel(common, atlas, Adaptation(settings=settings, layout=layout, curves=fitted))
