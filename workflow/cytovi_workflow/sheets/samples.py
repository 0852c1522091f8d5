"""The sample sheet. Every Slurm job reads it again, so nothing heavy is imported here."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.sheets.donors import with_donors
from cytovi_workflow.sheets.reading import read_sheet

LONGEST_STEM = 200
"""Bytes. File systems allow 255, and suffixes need some."""
NO_SAMPLE = {"", "total", "sum", "mean", "average", "median"}
"""What stands in the first cell of a row of units or totals."""


class Sample(BaseModel, frozen=True):
    """One row of the sample sheet."""

    name: str
    key: str
    """Unique, and safe as a wildcard."""
    stem: str
    """Unique, and as close to the name as a file's name can be."""
    file: str
    labels: str | None = None
    dataset: str = ""
    """Which of the FCS file's data sets, if the sheet says."""
    spillover: str | None = None
    """A CSV with this sample's own matrix, or `none`."""
    batch: str = "all"
    panel: str | None = None
    metadata: dict[str, str] = {}
    """Every other column, `donor` among them, as text; blank cells are empty strings."""

    @property
    def columns(self) -> dict[str, str]:
        """The sheet's cells by column, less the paths."""
        fixed = {"sample": self.name, "batch": self.batch, "panel": self.panel or ""}
        return self.metadata | fixed


def file_name(name: str, unsafe: str, taken: set[str]) -> str:
    """A changed name gets a hash of the original, so that adding a sample renames no other."""
    safe = re.sub(unsafe, "_", name).encode()[:LONGEST_STEM].decode(errors="ignore")
    unique, salt = safe, name
    if safe != name or not name:
        unique = f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    while unique.casefold() in taken:
        salt += "+"
        unique = f"{safe}-{hashlib.sha256(salt.encode()).hexdigest()[:6]}"
    taken.add(unique.casefold())
    return unique


def _mend_decimal_commas(rows: list[dict[str, str]]) -> None:
    """Columns of numbers like 31,5 get points. One with only numbers like 1,500 is left as text."""
    for column in rows[0].keys() - {"sample", "file", "batch", "panel", "donor"}:
        cells = [row[column] for row in rows if row[column]]
        is_numeric = all(re.fullmatch(r"-?\d+(,\d+)?", cell) for cell in cells)
        if is_numeric and any(re.search(r"^-?0,|,(?!\d{3}$)", cell) for cell in cells):
            for row in rows:
                row[column] = row[column].replace(",", ".")


def path_in(sheet: Path, cell: str) -> str:
    """The file that a cell names, from the sheet's folder."""
    found = sheet.parent / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111
    # Files copied from a Mac spell accents apart from their letters.
    apart = unicodedata.normalize("NFD", str(found))
    return cell and (apart if not cell.isascii() and Path(apart).exists() else str(found))


def read_samples(sheet: Path, named_columns: Sequence[str] = ()) -> list[Sample]:
    """The sheet's samples in order of name, so that the order of its rows decides nothing.

    Blanks and duplicates pass, so that preflight can list them with the rest.
    `named_columns` are those the config names: they are found in any letter case.
    """
    optional = [*named_columns, "batch", "panel", "donor", "labels"]
    optional += ["technology", "spillover", "fcs_dataset"]
    rows = read_sheet(sheet, ["sample", "file"], optional)
    rows = [row for row in rows if row["file"] or row["sample"].lower().strip(":") not in NO_SAMPLE]
    if not rows:
        raise WorkflowError(f"{sheet} lists no samples.")
    place = {name: n for n, name in enumerate(natural_order(row["sample"] for row in rows))}
    rows.sort(key=lambda row: place[row["sample"]])
    _mend_decimal_commas(rows)
    columns = with_donors({name: [row[name] for row in rows] for name in rows[0]})
    rows = [{name: cells[n] for name, cells in columns.items()} for n in range(len(rows))]
    keys: set[str] = set()
    stems: set[str] = set()
    samples = []
    for row in rows:
        name, spillover = row.pop("sample"), row.pop("spillover", "")
        samples.append(
            Sample(
                name=name,
                key=file_name(name, r"[^A-Za-z0-9_.-]|^[.-]", keys),
                # Snakemake reads {x} and <x> in a path as variables.
                stem=file_name(name, r"[/\\{}<>\x00-\x1f]|^\.", stems),
                file=path_in(sheet, row.pop("file")),
                labels=path_in(sheet, row.pop("labels", "")) or None,
                dataset=row.pop("fcs_dataset", ""),
                spillover="none"
                if spillover.lower() == "none"
                else path_in(sheet, spillover) or None,
                batch=row.pop("batch", "all"),
                panel=row.pop("panel", None) or None,
                metadata=row,
            )
        )
    return samples
