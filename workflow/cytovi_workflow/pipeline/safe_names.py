"""Names and paths for the rules, from the user's text. The Snakefile imports this."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.samples import file_name


def with_safe_names[T](named: Mapping[str, T]) -> Iterator[tuple[str, str, str, T]]:
    """Each entry's name, an identifier, a folder's name, and its settings."""
    keys: set[str] = set()
    folders: set[str] = set()
    for name, settings in named.items():
        key = file_name(name, r"[^A-Za-z0-9_]", keys).replace("-", "__")
        yield name, key, file_name(name, r"[/\\{}<>\x00-\x1f]|^\.", folders), settings


def parent_results(given: str, own: str) -> Path:
    """The folder of the analysis that a population is taken from."""
    parent = Path(given).expanduser().resolve()
    if parent == Path(own).resolve():
        raise WorkflowError(
            f"population.results is this analysis's own results folder, {parent}, which the run "
            "would overwrite. Analyse the population in a working directory of its own."
        )
    if not (parent / "samples").is_dir():
        raise WorkflowError(
            f"population.results: {parent} has no samples/. "
            "Give the results folder of a finished analysis."
        )
    return parent
