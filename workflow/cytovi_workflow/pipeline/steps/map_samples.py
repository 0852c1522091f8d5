"""In place of training and embedding: map the subsample onto a reference."""

import json
import logging
import shutil
from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.config.mapping import Mapping
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.config.populations import Naming
from cytovi_workflow.model.cohort_model import CohortModel
from cytovi_workflow.populations.catalogue import write_catalogue
from cytovi_workflow.reference.adapting import adapt, with_reference_markers
from cytovi_workflow.reference.atlas import Atlas
from cytovi_workflow.reference.description import TRANSFORMS
from cytovi_workflow.reference.mapped import ADAPTATION
from cytovi_workflow.reference.naming import name_mapped
from cytovi_workflow.reference.projection import drift_table, place
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.mapping import describe_mapping, describe_markers
from cytovi_workflow.sheets.tables import write_table

log = logging.getLogger(__name__)


def run(
    subsample: Path,
    reference: list[Path],
    model: Path,
    definitions: list[Path],
    cells: Path,
    found: Path,
    drift: Path,
    markers: Path,
    section: Path,
    settings: Mapping,
    naming: Naming,
    outputs: Outputs,
    landmarks: int,
    seed: int,
) -> None:
    model.mkdir()
    for path in reference:
        shutil.copyfile(path, model / path.name)
    atlas, frozen, given = Atlas.load(model), CohortModel.load(model), read_h5ad(subsample)
    query = with_reference_markers(given, atlas.description)
    mapped = adapt(query, frozen, atlas, settings, seed)
    (model / ADAPTATION).write_text(mapped.adaptation.model_dump_json(), "utf-8")
    place(query, mapped, outputs, landmarks, seed)
    write_catalogue(name_mapped(query, model, naming), found)
    query.write_h5ad(cells)

    table = drift_table(query, frozen, mapped, seed)
    write_table(table, drift)
    transforms = json.loads((model / TRANSFORMS).read_bytes())
    with Section(section, "Mapping onto the reference") as report:
        describe_mapping(report, query, mapped, table, seed)
        write_table(
            describe_markers(report, list(given.var_names), query, mapped, transforms), markers
        )
    for caution in report.contents.cautions:
        log.warning(caution)
