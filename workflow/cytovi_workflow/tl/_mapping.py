from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anndata import AnnData

from cytovi_workflow.core import keys
from cytovi_workflow.populations.extending import Extender
from cytovi_workflow.pp import _cohort
from cytovi_workflow.pp._cohort import REMEMBERED
from cytovi_workflow.tl._populations import FOUND, checked, extend_to, naming_of

DRIFT = "drift"


def map_reference(
    adata: AnnData,
    reference: str | Path,
    *,
    batch_key: str | None = None,
    sample_key: str | None = None,
    layer: str | None = None,
    markers: Sequence[str] | None = None,
    mapping: Mapping[str, Any] | None = None,
    annotation: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> AnnData:
    """Correct and name new samples by an earlier analysis, without training.

    Parameters
    ----------
    adata
        Values that are transformed as the reference's were, which
        `cw.io.read_cohort(sheet, reference=folder)` sees to.
    reference
        A finished analysis's `results/reference`, or the folder that
        :func:`~cytovi_workflow.io.write_reference` wrote.
    batch_key, sample_key, layer, markers
        As for :func:`integrate`.
    mapping, annotation, outputs
        The config's keys of these names.
    seed
        Seeds every random step.

    Returns
    -------
    AnnData
        A new one with the reference's markers, and all that :func:`integrate` and
        :func:`populations` add. `obs` also has `predicted_label` and `novelty`, and `uns["drift"]`
        says how far each sample lies from the reference.
    """
    from cytovi_workflow.model.cohort_model import CohortModel
    from cytovi_workflow.reference.adapting import adapt, with_reference_markers
    from cytovi_workflow.reference.atlas import Atlas
    from cytovi_workflow.reference.naming import name_mapped
    from cytovi_workflow.reference.projection import drift_table, place

    config = checked(annotation, mapping=mapping, outputs=outputs, seed=seed)
    named = {"batch_key": batch_key, "sample_key": sample_key, "layer": layer, "markers": markers}
    given, folder = _cohort.as_cohort(adata, afresh=True, **named), Path(reference).expanduser()
    _cohort.refuse_raw(given)
    _cohort.note_one_batch(adata, given)
    atlas, frozen = Atlas.load(folder), CohortModel.load(folder)
    given.obs = given.obs.drop(columns=FOUND, errors="ignore")
    given.uns.pop("transforms", None)
    _cohort.add_design(given)
    rows, drawn = _cohort.subsample_of(given, None, seed)
    cells, drawn = (with_reference_markers(own, atlas.description) for own in (given, drawn))
    mapped = adapt(drawn, frozen, atlas, config.mapping, seed)
    place(drawn, mapped, config.outputs, config.clustering.cells, seed)
    catalogue = name_mapped(drawn, folder, naming_of(given, config))
    cells.obsm[keys.LATENT], layers = mapped.express(cells.X, cells.obs, config.outputs, seed)
    cells.layers.update(layers)

    told = {
        key: given.uns[REMEMBERED][key] for key in _cohort.COLUMNS if key in given.uns[REMEMBERED]
    }
    result = AnnData(cells.X, adata.obs.copy(), drawn.var, {REMEMBERED: told})
    if "transforms" in adata.uns:
        result.uns["transforms"] = adata.uns["transforms"]
    result.layers.update(layers)
    result.obsm[keys.LATENT] = cells.obsm[keys.LATENT]
    extend_to(
        result, cells, rows, Extender(drawn, mapped.labeller(drawn, seed), None, seed), catalogue
    )
    result.uns[DRIFT] = drift_table(drawn, frozen, mapped, seed)
    return result
