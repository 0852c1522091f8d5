"""Draft a config and sheets from the headers of a folder of FCS files."""

import csv
import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.formats.source import Source
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.plan import open_request
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.pipeline.preflight import SMALLEST_BACKBONE
from cytovi_workflow.sheets.reading import as_text

log = logging.getLogger(__name__)

CONFIG = """\
# Drafted from the files' headers. In samples.tsv, fill in `batch` and add columns such as
# `donor` and `condition`. In markers.tsv, check the names and roles.
samples: samples.tsv
markers: markers.tsv
seed: 0

{transform}

# comparisons:
#   stimulation: {{column: condition, test: stim, reference: ctrl, paired_by: donor}}

# export: true  # FCS files for FlowJo
"""


@dataclass
class Found:
    path: Path
    channels: list[Channel]
    technology: str
    keywords: dict[str, str]
    is_transformed: bool

    @property
    def markers(self) -> frozenset[str]:
        return frozenset(marker_key(c.name) for c in self.channels if c.role == "marker")


def _is_fcs(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".fcs", ".lmd") or file.read(4) in (b"FCS2", b"FCS3")


def _fcs_files(folder: Path, skip: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if is_hidden or path.is_relative_to(skip) or not path.is_file() or not _is_fcs(path):
            continue
        yield path


def _survey(paths: list[Path]) -> Iterator[Found]:
    keywords = {}

    def open_file(request: Request) -> Source:
        source = open_request(request)
        keywords[request.file] = {key: source.keywords.get(key, "") for key in ["$DATE"]}
        return source

    plan = plan_cohort({str(path): Request(file=str(path)) for path in paths}, open_file)
    for path in paths:
        if own := plan.samples.get(str(path)):
            is_transformed = not any(channel.is_raw for channel in own.antibodies)
            yield Found(path, own.channels, own.technology, keywords[str(path)], is_transformed)
        else:
            causes = [cause for cause, names in plan.by_problem.items() if str(path) in names]
            log.warning("Left out %s: %s", path.name, " ".join(causes))


def _sample_rows(files: list[Found], folder: Path, directory: Path) -> list[dict[str, str]]:
    stems = Counter(file.path.stem for file in files)
    panels = {markers: n for n, markers in enumerate(dict.fromkeys(f.markers for f in files), 1)}
    rows = []
    for file in files:
        long_name = "_".join(file.path.relative_to(folder).parts)
        is_near = (
            folder.is_relative_to(directory.parent) and directory.parent.parent != directory.parent
        )
        path = os.path.relpath(file.path, directory) if is_near else str(file.path)
        rows.append(
            {
                "sample": file.path.stem if stems[file.path.stem] == 1 else long_name,
                "file": path,
                # Days of acquisition may be batches or conditions. Only the user knows.
                "batch": "batch1",
                "panel": f"panel{panels[file.markers]}",
                "technology": file.technology,
                "acquired": file.keywords.get("$DATE", ""),
            }
        )
    return rows


def _marker_rows(files: list[Found], samples: list[dict[str, str]]) -> list[dict[str, str]]:
    """A row per distinct channel, with a panel only where its name alone would be ambiguous."""
    shared = frozenset.intersection(*(file.markers for file in files))
    scatter = set.intersection(
        *({c.name for c in file.channels if c.role == "scatter"} for file in files)
    )
    is_short = len({file.markers for file in files}) > 1 and len(shared) < SMALLEST_BACKBONE
    if is_short and scatter:
        log.warning(
            "The panels share few markers, so %s became markers too.", some(sorted(scatter))
        )
    rows: dict[tuple[str, str, str], dict[str, str]] = {}
    panels: dict[tuple[str, str, str], dict[str, None]] = {}
    for file, sample in zip(files, samples, strict=True):
        for channel in file.channels:
            spellings = [name for name in (channel.stain, channel.detector) if name]
            unique = [s for s in spellings if sum(c.is_spelt(s) for c in file.channels) == 1]
            if not unique:
                continue
            role = "marker" if is_short and channel.name in scatter else channel.role
            key = unique[0], channel.name, role
            panels.setdefault(key, {})[sample["panel"]] = None
            rows[key] = dict(zip(("channel", "marker", "role"), key, strict=True)) | {
                "cofactor": "",
                "panel": "",
                "batch": "",
                "sample": "",
                "detector": channel.detector,
                "note": channel.reason,
            }

    def is_ambiguous(key: tuple[str, str, str]) -> bool:
        spelt = (c for file in layouts for c in file.channels if c.is_spelt(key[0]))
        return len({(marker_key(channel.name), channel.role) for channel in spelt}) > 1

    layouts = {tuple((c.detector, c.stain) for c in f.channels): f for f in files}.values()
    return [
        row | {"panel": panel}
        for key, row in rows.items()
        for panel in (panels[key] if is_ambiguous(key) else [""])
    ]


def _transform(files: list[Found]) -> str:
    done = {file.technology for file in files if file.is_transformed}
    done = {
        technology
        for technology in done
        if 2 * sum(f.is_transformed for f in files if f.technology == technology)
        > sum(f.technology == technology for f in files)
    }
    if not done:
        return "# transform: {method: arcsinh, cofactor: 500}  # Default: by technology."
    if done == {file.technology for file in files}:
        return "transform: {method: none}  # The values look already transformed."
    listed = ", ".join(f"{technology}: {{method: none}}" for technology in sorted(done))
    return f"transform: {{by_technology: {{{listed}}}}}  # These values look already transformed."


def _write_sheet(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("x", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: as_text(cell) for name, cell in row.items()} for row in rows)


def draft_analysis(directory: Path, fcs_folder: Path) -> list[Path]:
    """Write config.yaml, samples.tsv and markers.tsv, and return them. No file is overwritten."""
    directory, folder = directory.resolve(), fcs_folder.resolve()
    config, sheet, markers = (
        directory / name for name in ("config.yaml", "samples.tsv", "markers.tsv")
    )
    if existing := [path.name for path in (config, sheet, markers) if path.exists()]:
        raise WorkflowError(f"{directory} already has {some(existing)}. Nothing was written.")
    if not (files := list(_survey(list(_fcs_files(folder, skip=directory / "results"))))):
        raise WorkflowError(f"There is no readable FCS file in {fcs_folder}.")
    samples = _sample_rows(files, folder, directory)
    channels = _marker_rows(files, samples)
    directory.mkdir(parents=True, exist_ok=True)
    _write_sheet(sheet, samples)
    _write_sheet(markers, channels)
    config.write_text(CONFIG.format(transform=_transform(files)), "utf-8")
    return [config, sheet, markers]
