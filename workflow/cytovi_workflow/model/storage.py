"""A model on disk: JSON and plain arrays, with a format version."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.versions import refuse_newer
from cytovi_workflow.model.correction.correction import Correction
from cytovi_workflow.model.inputs import ModelInputs
from cytovi_workflow.model.layout import Layout
from cytovi_workflow.model.scaling import Scaler

FORMAT_VERSION = 2
DESCRIPTION, ARRAYS, CURVE = "model.json", "tensors.npz", "training.tsv"
CORRECTION = "correction:"
TensorSets = dict[str, dict[str, np.ndarray]]


def write(folder: Path, inputs: ModelInputs, curve: pd.DataFrame, tensors: TensorSets) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    description = {
        "format_version": FORMAT_VERSION,
        "recipe": inputs.recipe.model_dump(),
        "layout": inputs.layout.model_dump(),
    }
    (folder / DESCRIPTION).write_text(json.dumps(description))
    arrays = {
        f"{part}:{name}": tensor
        for part, named in tensors.items()
        for name, tensor in named.items()
    }
    if inputs.correction:
        arrays |= {f"{CORRECTION}{name}": x for name, x in inputs.correction.arrays().items()}
    np.savez(folder / ARRAYS, allow_pickle=False, scaling=inputs.scaler.knots, **arrays)
    curve.to_csv(folder / CURVE, sep="\t", index=False)


def read(folder: Path) -> tuple[ModelInputs, pd.DataFrame, TensorSets]:
    if not (folder / DESCRIPTION).is_file():
        raise WorkflowError(f"{folder} is not a stored model: it has no {DESCRIPTION}.")
    description = json.loads((folder / DESCRIPTION).read_text())
    refuse_newer(folder, description["format_version"], FORMAT_VERSION)
    if description["format_version"] == 1:
        description["recipe"].setdefault("model", {})["correction"] = "decoder"
    with np.load(folder / ARRAYS, allow_pickle=False) as stored:
        arrays = dict(stored)
    own = [name for name in arrays if name.startswith(CORRECTION)]
    correction = {name.removeprefix(CORRECTION): arrays.pop(name) for name in own}
    inputs = ModelInputs(
        Recipe.model_validate(description["recipe"]),
        Layout.model_validate(description["layout"]),
        Scaler(arrays.pop("scaling")),
        Correction.from_arrays(correction) if correction else None,
    )
    tensors: TensorSets = defaultdict(dict)
    for key, array in arrays.items():
        part, name = key.split(":")
        tensors[part][name] = array
    return inputs, pd.read_csv(folder / CURVE, sep="\t"), tensors
