"""What a reference says about itself. The rules and preflight read this, so it stays light."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.core.versions import refuse_newer

FORMAT_VERSION = 1
DESCRIPTION, CELLS, TRANSFORMS = "reference.json", "cells.npz", "transforms.json"
CELL_TYPES = "cell_types.tsv"
REQUIRED = [DESCRIPTION, CELLS, TRANSFORMS, "model.json", "tensors.npz", "training.tsv"]


class Description(BaseModel):
    format_version: int = FORMAT_VERSION
    markers: list[str]
    encoder_markers: list[str]
    """Those that every new sample must have."""
    labels: list[str]
    label_source: Literal["label", "cell_type", "cluster"]
    clusters: list[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / DESCRIPTION).is_file():
            inner = [
                path.parent
                for up in ("", "results/")
                for path in folder.glob(f"{up}reference/{DESCRIPTION}")
            ]
            raise WorkflowError(
                f"{folder} is not a reference: it has no {DESCRIPTION}. "
                + (
                    f"Did you mean {inner[0]}?"
                    if inner
                    else "Give a finished analysis's results/reference."
                )
            )
        try:
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            refuse_newer(folder, stored["format_version"], FORMAT_VERSION)
            description = cls.model_validate(stored)
        except (ValueError, KeyError) as error:
            raise WorkflowError(f"{folder / DESCRIPTION} is damaged: {error}") from None
        if lacking := [name for name in REQUIRED if not (folder / name).is_file()]:
            raise WorkflowError(
                f"The reference {folder} lacks {some(lacking)}. Copy the whole folder."
            )
        return description

    def marker_problems(self, measured: Mapping[str, Collection[str]]) -> Iterator[str]:
        """`measured` holds each sample's marker names."""
        own = {sample: set(map(marker_key, names)) for sample, names in measured.items()}
        known = set(map(marker_key, self.markers))
        for marker in self.encoder_markers:
            if lacking := [sample for sample, has in own.items() if marker_key(marker) not in has]:
                spare = [name for name in measured[lacking[0]] if marker_key(name) not in known]
                hint = f" If it is one of {some(spare, 20)}, rename it in the marker sheet."
                yield (
                    f"The reference's encoder needs the marker '{marker}', which is not measured "
                    f"in {some(lacking)}.{hint if spare else ''}"
                )


def reference_files(folder: str) -> list[str]:
    """Every file of a reference, once it is known to be one."""
    Description.read(Path(folder))
    paths = [Path(folder, name) for name in [*REQUIRED, CELL_TYPES]]
    return [str(path) for path in paths if path.is_file()]
