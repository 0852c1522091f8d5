"""Figures and tables as the page holds them, within a budget of bytes."""

import base64
import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from markupsafe import Markup, escape
from PIL import Image

from cytovi_workflow.sheets.reading import tidy

MOST_ROWS = 2000
SMALLEST_SIDE = 16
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


def _rows(tsv: Path) -> list[bytes]:
    """The header and the first rows, as HTML."""
    with tsv.open(encoding="utf-8", newline="") as file:
        rows = list(islice(csv.reader(file, delimiter="\t"), MOST_ROWS + 1))
    # `tidy` takes off the apostrophe that guards a spreadsheet. HTML needs no end tags here.
    return [
        "".join(["<tr>", *(f"<{'td' if n else 'th'}>{escape(tidy(c))}" for c in row)]).encode()
        for n, row in enumerate(rows)
    ]


@dataclass
class Table:
    header: Markup
    body: Markup
    rows: int


def tables(tsvs: Sequence[Path], budget: int) -> dict[Path, Table]:
    """Each table's first rows: as many as its share of the budget holds."""
    found = [_rows(tsv) for tsv in tsvs]
    shares = fair_shares([sum(map(len, rows)) for rows in found], budget)
    embedded = {}
    for tsv, rows, share in zip(tsvs, found, shares, strict=True):
        kept = [row.decode() for row in rows if (share := share - len(row)) >= 0]
        embedded[tsv] = Table(Markup("".join(kept[:1])), Markup("".join(kept[1:])), len(kept[1:]))
    return embedded
