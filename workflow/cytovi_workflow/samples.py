"""The sample sheet. Every Slurm job reads it again, so nothing heavy is imported here."""

import csv
import re
from pathlib import Path

from pydantic import BaseModel


class Sample(BaseModel, frozen=True):
    """One row of the sample sheet."""

    name: str
    key: str
    """Unique, and safe as a wildcard."""
    stem: str
    """Unique, and as close to the name as a file's name can be."""
    file: str
    labels: str | None = None
    batch: str = "all"
    panel: str | None = None
    metadata: dict[str, str] = {}
    """Every other column, `donor` among them, as text; blank cells are empty strings."""


def read_samples(sheet: Path) -> list[Sample]:
    with sheet.open(newline="") as handle:
        rows = list(csv.DictReader(handle, delimiter="\t"))
    samples = []
    for row in rows:
        name, labels = row.pop("sample"), row.pop("labels", None)
        key = re.sub(r"[^\w.-]", "_", name)
        samples.append(
            Sample(
                name=name,
                key=key,
                stem=key,
                file=str(sheet.parent / row.pop("file")),
                labels=str(sheet.parent / labels) if labels else None,
                batch=row.pop("batch", "all"),
                panel=row.pop("panel", None),
                metadata=row,
            )
        )
    return samples
