"""The names of the clusters as they were found, or as a user's table changes them."""

from pathlib import Path

from cytovi_workflow.populations.annotation import read_names, renamed
from cytovi_workflow.populations.catalogue import CLUSTERING, read_catalogue, write_catalogue
from cytovi_workflow.populations.reading import SEEN


def run(found: Path, table: Path, names: Path | None = None, draft: Path | None = None) -> None:
    """The `draft` is an input only so that it is fresh by the time that names are refused."""
    catalogue = read_catalogue(found)
    if names:
        clustering = catalogue[CLUSTERING].iloc[0]
        given = read_names(names, list(catalogue.index), clustering, found.parent / SEEN)
        catalogue = renamed(catalogue, given)
    write_catalogue(catalogue, table)
