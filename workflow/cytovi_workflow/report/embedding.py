"""Pictures, tables and files as the page holds them, within a budget of bytes."""

import base64
import csv
import gzip
import io
import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

from PIL import Image

from cytovi_workflow.sheets.reading import tidy

MOST_ROWS = 2000
SMALLEST_SIDE = 16
BEST_COMPRESSION = 4
# CSS pixels per inch of figure: 8-point text comes out near the size of the page's own.
PIXELS_PER_INCH = 105


def fair_shares(wanted: Sequence[int], budget: int) -> list[int]:
    """Split a budget: small wishes are met in full, and the large ones share the rest equally."""
    shares = [0] * len(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        shares[index] = min(wanted[index], budget // (len(wanted) - done))
        budget -= shares[index]
    return shares


@dataclass
class Picture:
    uri: str
    width: int
    height: int


def _picture(png: Path, allowed: int) -> Picture:
    data, kind = png.read_bytes(), "png"
    with Image.open(png) as image:
        shown = [round(side * PIXELS_PER_INCH / image.info["dpi"][0]) for side in image.size]
        while len(data) > allowed and max(image.size) > SMALLEST_SIDE:
            if kind == "webp":
                side = int(max(image.size) * min(0.9, (allowed / len(data)) ** 0.5))
                image.thumbnail((max(side, SMALLEST_SIDE),) * 2)
            image.save(buffer := io.BytesIO(), kind := "webp", quality=80, method=1)
            data = buffer.getvalue()
    return Picture(f"data:image/{kind};base64,{base64.b64encode(data).decode()}", *shown)


def pictures(pngs: Sequence[Path], budget: int) -> dict[Path, Picture]:
    """Each PNG as it is where they all fit; otherwise the largest are compressed, then shrunk."""
    shares = fair_shares([png.stat().st_size for png in pngs], budget * 3 // 4)
    return {png: _picture(png, share) for png, share in zip(pngs, shares, strict=True)}


def _rows(tsv: Path) -> list[list[str]]:
    """The header and the first rows. `tidy` takes off the apostrophe that guards a spreadsheet."""
    with tsv.open(encoding="utf-8", newline="") as file:
        rows = islice(csv.reader(file, delimiter="\t"), MOST_ROWS + 1)
        return [[tidy(cell) if cell[:1] == "'" else cell for cell in row] for row in rows]


def as_json(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


def tables(tsvs: Sequence[Path], budget: int) -> dict[Path, list[list[str]]]:
    """Each table's header and first rows: as many as its share of the budget holds."""
    found = [_rows(tsv) for tsv in tsvs]
    ends = [list(accumulate(len(as_json(row).encode()) + 1 for row in rows)) for rows in found]
    shares = fair_shares([max(own, default=0) for own in ends], budget)
    return {
        tsv: rows[: bisect_right(own, share)]
        for tsv, rows, own, share in zip(tsvs, found, ends, shares, strict=True)
    }


def files(paths: Sequence[Path], budget: int) -> dict[Path, str]:
    """Whole files as gzip in base64, the smallest first, until the budget is spent."""
    packed = {}
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        if path.stat().st_size > BEST_COMPRESSION * budget:
            break
        level = 0 if path.suffix == ".pdf" else 1
        text = base64.b64encode(gzip.compress(path.read_bytes(), level, mtime=0)).decode()
        if len(text) <= budget:
            packed[path], budget = text, budget - len(text)
    return packed
