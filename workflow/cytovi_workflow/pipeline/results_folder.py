"""Keep the results folder true: no outdated file stays, and no file of the user's is lost.

Snakemake leaves what it no longer makes, and deletes a whole output folder before it writes it.
"""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pipeline.written import (
    RECORDS,
    Record,
    files_in,
    read_records,
    stamp,
    write_json,
)

SET_ASIDE = "set_aside"
WAITING = f"{SET_ASIDE}/until_the_run_ends"
TIMESTAMP = ".snakemake_timestamp"
# They are whole in themselves, and other analyses may rest on them: only a new one replaces them.
STORED = {"model", "reference"}


@dataclass
class Outlook:
    """What a run is about to do. Every name counts from the results folder."""

    due: set[str]
    """The outputs that it will write."""
    needed: set[str]
    """All outputs and inputs of its jobs, whether those are due or not."""
    targets: set[str]
    """What the config asks for, though this run may stop short of it."""
    optional: set[str]
    """Outputs that a rule names, and that may so have been asked for on the command line."""
    can_make: Callable[[str], bool]


def _folders_above(names: set[str]) -> set[str]:
    return {str(folder) for name in names for folder in Path(name).parents}


def _vacant(target: Path) -> Path:
    """Numbered, if another file is there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    numbered = (target.with_stem(f"{target.stem}.{n}") if n > 1 else target for n in count(1))
    return next(path for path in numbered if not os.path.lexists(path))


def _move(file: Path, target: Path) -> Path:
    return Path(shutil.move(file, _vacant(target)))


def keep_copy(results: Path, name: str) -> Path:
    """Of a result that the user has edited, before a job changes it."""
    return Path(shutil.copy2(results / name, _vacant(results / SET_ASIDE / name)))


class ResultsFolder:
    def __init__(self, root: Path, forget: Callable[[str], object]) -> None:
        """`forget` makes Snakemake drop what it knows of an output."""
        self.root, self.forget = root, forget
        self.set_aside: list[Path] = []

    def prepare(self, run: Outlook) -> list[str]:
        """Clear what the run will write, and what is obsolete. Returns the latter."""
        holds_input = _folders_above(run.needed - run.due)
        if clash := sorted(run.due & holds_input):
            raise WorkflowError(
                f"An input lies in {self.root / clash[0]}, which this run writes anew. "
                "Move it beside the config, and give its new path."
            )
        records = read_records(self.root)
        stamps = {name: files for record in records for name, files in record.outputs.items()}
        obsolete = self._obsolete(records, run) - run.needed - holds_input - STORED
        removed = [name for name in sorted(obsolete) if self._clear(name, stamps[name], False)]
        for name in run.due:
            self._clear(name, stamps.get(name), True)
        for record in records:
            if not any(self._remains(name) for name in record.outputs):
                record.path.unlink()
        return removed

    def _remains(self, name: str) -> bool:
        return (self.root / name).exists() or (self.root / WAITING / name).exists()

    def _obsolete(self, records: list[Record], run: Outlook) -> set[str]:
        path = self.root / RECORDS / "targets.json"
        dropped = set(json.loads(path.read_bytes()) if path.exists() else []) - run.targets
        is_whole = run.targets <= run.needed
        write_json(path, sorted(run.targets | (set() if is_whole else dropped - run.needed)))

        def is_outdated(record: Record) -> bool:
            made = record.path.stat().st_mtime
            inputs = [self.root / name for name in record.inputs]
            is_older = any(file.exists() and file.stat().st_mtime > made for file in inputs)
            return is_older or not run.due.isdisjoint(record.inputs)

        def is_obsolete(name: str, record: Record) -> bool:
            is_unwanted = not run.can_make(name) or not dropped.isdisjoint(record.outputs)
            if is_whole:
                return is_unwanted or name not in run.optional or is_outdated(record)
            # A run that stops short leaves later results alone: the user may only be looking.
            return is_unwanted and not run.due.isdisjoint(record.outputs)

        return {
            name
            for record in records
            for name in record.outputs.keys() - run.needed
            if is_obsolete(name, record)
        }

    def _clear(self, name: str, stamps: dict[str, str] | None, is_due: bool) -> bool:
        """Whether it removed a file. Without `stamps`, nothing is known to be ours."""
        output = self.root / name
        if stamps is None and name.startswith("work/"):
            return False
        is_users_folder = output.is_dir() and not (output / TIMESTAMP).exists()
        has_added = has_removed = False
        for file in files_in(output):
            own = str(file.relative_to(self.root))
            if file.name == TIMESTAMP:
                continue
            if own not in (stamps or {}) and (stamps is not None or is_users_folder):
                has_added = True
                if is_due:
                    _move(file, self.root / WAITING / own)
            elif not stamps or stamps[own] != stamp(file):
                self.set_aside.append(_move(file, self.root / SET_ASIDE / own))
            elif name not in STORED:
                file.unlink()
                has_removed = True
        if name not in STORED or not stamps:
            if output.is_dir():
                (output / TIMESTAMP).unlink(missing_ok=True)
            self._remove_empty_folders(output)
        if has_added:
            # Or a folder that holds only the user's files would pass for a finished output.
            marker = (self.root / WAITING / name if is_due else output) / TIMESTAMP
            marker.touch()
            os.utime(marker, (0, 0))
            self.forget(name)
        return has_removed

    def _remove_empty_folders(self, start: Path) -> None:
        inside = [folder for folder, _, _ in start.walk(top_down=False)]
        for folder in [*inside, *start.parents[: len(start.relative_to(self.root).parts) - 1]]:
            with suppress(OSError):
                folder.rmdir()

    def put_back(self) -> None:
        """Return the files that users had added to the run's output folders."""
        for file in files_in(self.root / WAITING):
            name = file.relative_to(self.root / WAITING)
            if not os.path.lexists(self.root / name):
                _move(file, self.root / name)
            elif file.name == TIMESTAMP:
                file.unlink()
            else:
                self.set_aside.append(_move(file, self.root / SET_ASIDE / name))
        self._remove_empty_folders(self.root / WAITING)
