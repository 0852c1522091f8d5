"""A table of the clusters, in which a user can give them other names."""

from pathlib import Path

from cytovi_workflow.populations.annotation import draft_of
from cytovi_workflow.populations.catalogue import read_catalogue, write_catalogue


def run(found: Path, draft: Path) -> None:
    write_catalogue(draft_of(read_catalogue(found)), draft)
