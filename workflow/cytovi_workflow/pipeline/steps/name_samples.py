"""Bring the sheet's columns and the populations' names up to date in the sample files."""

import logging
from pathlib import Path

import h5py

from cytovi_workflow.analyses.event_names import EventNames
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.results_folder import keep_copy
from cytovi_workflow.pipeline.written import read_records, restamp, stamp
from cytovi_workflow.populations.catalogue import read_catalogue

log = logging.getLogger(__name__)
OPEN = ".being-named"


def _is_current(path: Path, sample: str, names: EventNames) -> bool:
    try:
        with h5py.File(path) as file:
            return names.are_in(file["obs"], sample)
    except (OSError, KeyError):
        raise WorkflowError(f"{path} is missing or damaged. Remove it, and run again.") from None


def _rewrite(path: Path, sample: str, names: EventNames) -> None:
    """Under another name, so that a killed job leaves no damaged file, but one to make again."""
    with h5py.File(path.replace(aside := path.with_suffix(OPEN)), "r+") as file:
        names.write(file["obs"], sample)
    aside.replace(path)


def run(
    cell_types: Path,
    metadata: dict[str, dict[str, str]],
    files: dict[str, str],
    results: Path,
    receipt: Path,
) -> None:
    """`files` are by sample, and count from `results`."""
    names, changed = EventNames(metadata, read_catalogue(cell_types)), dict[str, str]()
    written = {name: own for one in read_records(results) for name, own in one.outputs.items()}
    for left in results.glob(f"samples/*{OPEN}"):
        left.unlink()
    try:
        for sample, name in files.items():
            if _is_current(path := results / name, sample, names):
                continue
            if not (is_ours := written.get(name) == {name: stamp(path)}):
                log.warning("%s was edited. A copy is in %s.", path, keep_copy(results, name))
            _rewrite(path, sample, names)
            changed |= {name: stamp(path)} if is_ours else {}
    finally:
        restamp(results, changed)
    receipt.write_text(f"Updated {len(changed)} of {len(files)} sample files.\n")
