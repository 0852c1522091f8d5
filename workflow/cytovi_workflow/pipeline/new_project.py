"""Draft a config and sheets from the headers of a folder of FCS files."""

import csv
import json
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import is_known, marker_key
from cytovi_workflow.formats.source import Source, open_source
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.controls.unmixing import seen_through
from cytovi_workflow.ingest.mass.drafting import samples_in
from cytovi_workflow.ingest.plan import CohortPlan, SamplePlan, open_request
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.planning.contents import SCREENED
from cytovi_workflow.ingest.planning.scale import FEWEST_EVENTS
from cytovi_workflow.ingest.planning.technology import raw_spectra
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.roles import AFTER_DETECTOR
from cytovi_workflow.ingest.transforms import apply
from cytovi_workflow.pipeline.found_files import find_files
from cytovi_workflow.pipeline.preflight import SMALLEST_BACKBONE
from cytovi_workflow.sheets.barcodes import read_key
from cytovi_workflow.sheets.controls import Control
from cytovi_workflow.sheets.reading import as_text

log = logging.getLogger(__name__)

CONFIG = """\
# Drafted from the files' headers. In samples.tsv, fill in `batch` and add columns such as
# `donor` and `condition`. In markers.tsv, check the names, and fill in those that are missing.
samples: samples.tsv
markers: markers.tsv
{sheets}seed: 0

{transform}

# comparisons:
#   stimulation: {{column: condition, test: stim, reference: ctrl, paired_by: donor}}

# export: true  # FCS files for FlowJo
"""
SCREEN_COLUMN = "antibody"
FEWEST_WELLS, UNLIKE_THE_OTHERS = 6, 4


@dataclass
class Found:
    name: str
    path: Path
    plan: SamplePlan
    acquired: str
    n_events: int
    deciles: np.ndarray
    """Of each channel, as stored."""
    barcode: str = ""

    @property
    def channels(self) -> list[Channel]:
        return self.plan.channels

    @property
    def markers(self) -> frozenset[str]:
        return frozenset(marker_key(c.name) for c in self.plan.markers)

    @property
    def is_transformed(self) -> bool:
        return not any(channel.is_raw for channel in self.plan.antibodies)


def _glance(source: Source) -> tuple[str, int, np.ndarray]:
    deciles = np.quantile(np.nan_to_num(source.preview), np.arange(1, 10) / 10, axis=0)
    return source.keywords.get("$DATE", ""), source.n_events, deciles.T


def _survey(paths: list[Path], folder: Path, controls: list[Control]) -> Iterator[Found]:
    stems = Counter(path.stem for path in paths)
    named = {
        path.stem if stems[path.stem] == 1 else "_".join(path.relative_to(folder).parts): path
        for path in paths
    }
    seen = {}

    def open_file(request: Request) -> Source:
        source = open_request(request)
        if request.file not in seen:
            seen[request.file] = _glance(source)
        return source

    def planned(used: list[Control]) -> CohortPlan:
        requests = {name: Request(file=str(path), controls=used) for name, path in named.items()}
        return plan_cohort(requests, open_file)

    plan = planned(controls)
    if controls and len(plan.samples) < len(named):
        with_controls, plan = plan, planned([])
        for problem in with_controls.by_problem.keys() - plan.by_problem.keys():
            log.warning("Mend this in controls.tsv: %s", problem)
        plan.samples |= with_controls.samples
    for name, path in named.items():
        if name in plan.samples:
            if (matrix := plan.samples[name].matrix) and matrix.unmixes:
                seen[str(path)] = _glance(seen_through(matrix, open_source(path)))
            yield Found(name, path, plan.samples[name], *seen[str(path)])
        else:
            causes = [cause for cause, names in plan.by_problem.items() if name in names]
            log.warning("Left out %s: %s", path.name, " ".join(causes))


def _split_pools(files: list[Found], key_path: Path) -> list[Found]:
    """With a pool replaced by the key's samples that it holds."""
    key = read_key(key_path)
    held = {file.name: samples_in(file.path, file.channels, key) for file in files}
    if not (pools := [name for name, codes in held.items() if codes]):
        raise WorkflowError(f"No file holds cells with the barcodes of {key_path}.")
    for name in pools:
        if absent := [code for code in key.codes if code not in held[name]]:
            log.warning("Left out %s: next to no cells of %s have them.", some(absent, 20), name)
    return [
        replace(file, name=f"{file.name}_{code}" if pools[1:] else code, barcode=code)
        if code
        else file
        for file in files
        for code in held[file.name] or [""]
    ]


def _warn_of_screens(files: list[Found]) -> None:
    """A channel that was, or may be, another antibody in each file."""
    screened = [c.stain or c.detector for f in files for c in f.channels if c.reason == SCREENED]
    if screened:
        log.warning(
            "%s looks like %s. Name them in the column `%s` of samples.tsv.",
            *(some(screened), SCREENED, SCREEN_COLUMN),
        )
    for markers in {file.markers for file in files}:
        alike = [file for file in files if file.markers == markers]
        if len(alike) < FEWEST_WELLS or len(markers) < SMALLEST_BACKBONE:
            continue
        shown = defaultdict(list)
        for file in alike:
            for channel in file.plan.antibodies:
                transform = channel.transform if channel.is_raw else {"method": "none"}
                shown[marker_key(channel.name)].append(
                    apply(file.deciles[channel.column], transform)
                )
        unlike = {key: np.mean(np.abs(rows - np.median(rows, 0))) for key, rows in shown.items()}
        *_, second, first = sorted(unlike, key=unlike.__getitem__)
        if unlike[first] > UNLIKE_THE_OTHERS * unlike[second] and not is_known(first):
            name = next(c.name for c in alike[0].channels if marker_key(c.name) == first)
            log.warning(
                "Only '%s' differs between the files. If it is %s, name them in a column of "
                "samples.tsv, and write {that column} as its marker in markers.tsv.",
                *(name, SCREENED),
            )


def _path_cell(path: Path, directory: Path) -> str:
    is_near = path.is_relative_to(directory.parent) and directory.parent.parent != directory.parent
    return os.path.relpath(path, directory) if is_near else str(path)


def _control_rows(controls: list[Control], files: list[Found], home: Path) -> list[dict[str, str]]:
    """Where they compensate, with the detector that each was found in."""
    matrices = [file.plan.matrix for file in files if file.plan.matrix]
    own = {found.file: found.dye for m in matrices if not m.unmixes for found in m.findings}
    return [
        one.model_dump()
        | {"file": _path_cell(Path(one.file), home), "channel": own.get(one.name, "")}
        for one in controls
    ]


def _sample_rows(files: list[Found], directory: Path) -> list[dict[str, str]]:
    panels = {markers: n for n, markers in enumerate(dict.fromkeys(f.markers for f in files), 1)}
    screened = {f.name: c.name for f in files for c in f.channels if c.reason == SCREENED}
    return [
        {
            "sample": file.name,
            "file": _path_cell(file.path, directory),
            # Days of acquisition may be batches or conditions. Only the user knows.
            "batch": "batch1",
            "panel": f"panel{panels[file.markers]}",
            "technology": file.plan.technology,
            "acquired": file.acquired,
        }
        | ({SCREEN_COLUMN: screened.get(file.name, "")} if screened else {})
        | ({"barcode": file.barcode} if any(other.barcode for other in files) else {})
        for file in files
    ]


def _cells(file: Found, channel: Channel, promoted: set[str]) -> dict[str, str]:
    """The role is left blank, so that it follows the name when the user changes that."""
    is_named = channel.role == "marker" and channel.reason != AFTER_DETECTOR
    is_alone = channel.role == "marker" and not channel.is_raw and not file.is_transformed
    return {
        "marker": f"{{{SCREEN_COLUMN}}}" if channel.reason == SCREENED else channel.name * is_named,
        "role": "marker" * (channel.name in promoted),
        "transform": "none" * is_alone,
    }


def _marker_rows(files: list[Found], samples: list[dict[str, str]]) -> list[dict[str, str]]:
    """A row per distinct channel, with a panel only where its name alone would be ambiguous."""
    promoted: set[str] = set()
    panels = {file.markers for file in files}
    if len(panels) > 1 and len(frozenset.intersection(*panels)) < SMALLEST_BACKBONE:
        promoted = set.intersection(*({c.name for c in f.plan.with_role("scatter")} for f in files))
    if promoted:
        names = some(sorted(promoted))
        log.warning("The panels share few markers, so %s became markers too.", names)

    rows: dict[tuple[str, ...], dict[str, str]] = {}
    in_panels: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    readings = defaultdict(set)
    for file, sample in zip(files, samples, strict=True):
        uses = Counter(spelling for channel in file.channels for spelling in channel.spellings)
        matrix = file.plan.matrix
        by_controls = dict(zip(matrix.dyes, matrix.markers, strict=True)) if matrix else {}
        # Raw detectors give way to dyes once there are controls.
        raw = {channel.pulse[0] for channel in raw_spectra(file.plan)}
        for channel in (channel for channel in file.channels if channel.pulse[0] not in raw):
            cells, spelt = _cells(file, channel, promoted), [channel.stain, channel.detector]
            note = channel.reason
            if channel.stain and channel.stain == by_controls.get(channel.detector):
                # A name here would hide a later edit of the controls' sheet.
                cells["marker"], spelt, note = "", spelt[1:], f"{channel.name} in controls.tsv"
            for spelling in channel.spellings:
                readings[spelling].add(
                    (marker_key(cells["marker"]), cells["role"], cells["transform"])
                )
            unique = [s for s in spelt if uses[s.casefold()] == 1]
            if unique:
                key = (unique[0], *cells.values())
                in_panels[key][sample["panel"]] = None
                blank = dict.fromkeys(["marker_class", "cofactor", "panel", "batch", "sample"], "")
                remarks = {"detector": channel.detector, "read_as": channel.role}
                rows[key] = {
                    "channel": unique[0],
                    **cells,
                    **blank,
                    **remarks,
                    "note": note,
                }
    return [
        row | {"panel": panel}
        for key, row in rows.items()
        for panel in (in_panels[key] if len(readings[key[0].casefold()]) > 1 else [""])
    ]


def _transform(files: list[Found]) -> str:
    """Where only some files of a technology are transformed, preflight asks the user."""
    done = {file.plan.technology for file in files if file.is_transformed}
    done -= {
        f.plan.technology for f in files if not f.is_transformed and f.n_events >= FEWEST_EVENTS
    }
    if not done:
        return "# transform: {method: arcsinh, cofactor: 500}  # Default: found from the values."
    if done == {file.plan.technology for file in files}:
        return "transform: {method: none}  # The values look already transformed."
    listed = ", ".join(f"{technology}: {{method: none}}" for technology in sorted(done))
    return f"transform: {{by_technology: {{{listed}}}}}  # These values look already transformed."


def _write_sheet(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("x", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: as_text(cell) for name, cell in row.items()} for row in rows)


def draft_analysis(
    directory: Path, fcs_folder: Path, barcodes: Path | None = None, stains: Path | None = None
) -> list[Path]:
    """Write config.yaml and its sheets, and return them. No file is overwritten."""
    directory, folder = directory.resolve(), fcs_folder.resolve()
    paths, controls = find_files(folder, stains, skip=directory / "results")
    names = ["config.yaml", "samples.tsv", "markers.tsv"] + ["controls.tsv"] * bool(controls)
    config, sheet, markers, *_ = written = [directory / name for name in names]
    if existing := [path.name for path in written if path.exists()]:
        raise WorkflowError(f"{directory} already has {some(existing)}. Nothing was written.")
    if not (files := list(_survey(paths, folder, controls))):
        raise WorkflowError(f"There is no readable FCS file in {fcs_folder}.")
    _warn_of_screens(files)
    sheets = ""
    if barcodes:
        files, key = _split_pools(files, barcodes), barcodes.resolve()
        shown = key.relative_to(directory) if key.is_relative_to(directory) else key
        sheets += f"barcodes: {json.dumps(str(shown), ensure_ascii=False)}\n"
    samples = _sample_rows(files, directory)
    channels = _marker_rows(files, samples)
    directory.mkdir(parents=True, exist_ok=True)
    _write_sheet(sheet, samples)
    _write_sheet(markers, channels)
    if controls:
        _write_sheet(written[-1], _control_rows(controls, files, directory))
        sheets += "controls: controls.tsv  # Check each control's marker and fluorochrome.\n"
    config.write_text(CONFIG.format(sheets=sheets, transform=_transform(files)), "utf-8")
    return written
