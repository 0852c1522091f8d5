"""Which FCS files of a folder are samples and which are controls, by their names and headers."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.controls.names import IS_CONTROL, Named, read_name, tube_name
from cytovi_workflow.sheets.controls import Control

log = logging.getLogger(__name__)

CONTROL_FOLDER = re.compile(r"control|ctrl|single|reference|unmix|comp(?![a-z])|compens", re.I)
ONLY_CONTROLS = re.compile(
    r"(?:(?:control|ctrl|single|stain(?:ed)?|colou?r|reference|group|unmixing|comp(?:ensation)?|"
    r"bead|cell)s?[\W_]*)+",
    re.I,
)
"""Of a folder beside the samples'. With any other word, it may be another experiment's."""
MINUS_ONE = re.compile(r"(?<![a-z])(?:FM[OX]|isotype)", re.I)


def _is_fcs(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".fcs", ".lmd") or file.read(4) in (b"FCS2", b"FCS3")


def _fcs_files(folder: Path, skip: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if is_hidden or path.is_relative_to(skip) or not path.is_file() or not _is_fcs(path):
            continue
        yield path


def _read(path: Path) -> tuple[Named, bool]:
    """What it is called, and whether it is plainly a control."""
    texts = [path.stem]
    with suppress(WorkflowError):
        source = open_source(path)
        texts += [tube_name(source), *(source.keywords.get(k, "") for k in ("GROUPNAME", "$SRC"))]
    readings = [read_name(text) for text in texts[1::-1]]
    named = max(readings, key=lambda one: one.is_unstained or bool(one.fluorochrome))
    carriers = (one.carrier for one in (*readings, read_name(path.parent.name)))
    named = named._replace(carrier=next(filter(None, carriers), ""))
    # A batch's "reference control" is a sample.
    return named, any(map(IS_CONTROL.search, texts if named.is_a_stain else texts[2:]))


def _controls_among(paths: Sequence[Path], are_all: bool) -> tuple[list[Control], set[Path]]:
    """The controls, and every file that is no sample.

    A folder called `controls` may as well hold healthy donors, so its files must name dyes.
    """
    read = {path: _read(path) for path in paths}
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.parent].append(path)
    found = {path for path, (_, is_plain) in read.items() if is_plain or are_all}
    for folder, files in by_folder.items():
        dyes = {read[path][0].fluorochrome for path in files} - {""}
        is_mostly_dyes = len(dyes) > max(1, len(files) / 4)
        if is_mostly_dyes and CONTROL_FOLDER.search("/".join(folder.parts[-2:])):
            found.update(path for path in files if read[path][0].is_a_stain)
    if all(read[path][0].is_unstained for path in found):
        return [], set()
    found |= {path for path, (named, _) in read.items() if named.is_unstained}
    if others := {path for path in found if MINUS_ONE.search(path.stem)}:
        log.warning("Left out, as not single stains: %s.", some(p.name for p in sorted(others)))
    controls = [
        Control(
            file=str(path),
            kind="unstained" if named.is_unstained else "single_stain",
            marker=named.marker,
            fluorochrome=named.fluorochrome,
            carrier=named.carrier,
        )
        for path, (named, _) in read.items()
        if path in found - others
    ]
    return controls, found


def find_files(folder: Path, given: Path | None, skip: Path) -> tuple[list[Path], list[Control]]:
    """The samples, and the controls: those in `given`, or else any in or beside the folder."""
    paths = list(_fcs_files(folder, skip))
    candidates = list(_fcs_files(given.resolve(), skip)) if given else paths
    is_apart = bool(given) and candidates != paths
    controls, others = _controls_among(candidates, are_all=is_apart)
    if given and not controls:
        raise WorkflowError(f"No file in {given} is plainly a single-stained control.")
    if not controls:
        beside = [one for one in folder.parent.glob("*/") if ONLY_CONTROLS.fullmatch(one.name)]
        near = [path for one in sorted(beside) if one != folder for path in _fcs_files(one, skip)]
        controls, _ = _controls_among(near, are_all=False)
    return [path for path in paths if path not in others], controls
