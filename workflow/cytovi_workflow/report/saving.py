"""A figure as PDF and PNG, from one drawing."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pypdfium2
from fontTools import subset
from fontTools.subset import load_font
from fontTools.ttLib import TTFont
from matplotlib.backends.backend_pdf import FigureCanvasPdf, PdfFile
from matplotlib.figure import Figure

from cytovi_workflow.report.style import plain_log_ticks

RASTER_DPI = 200
PNG_DPI = 150
LONGEST_PNG_SIDE = 4000
TYPESETTING_TABLES = ["GDEF", "GPOS", "GSUB", "MATH", "kern"]


def _without_typesetting(*arguments: Any, **options: Any) -> TTFont:
    """A PDF places each glyph itself, and cutting these tables down takes 0.1 s a figure."""
    font = load_font(*arguments, **options)
    for table in filter(font.has_key, TYPESETTING_TABLES):
        del font[table]
    return font


def _cut_out(file: PdfFile, image: np.ndarray, keep: Any = PdfFile.imageObject) -> Any:
    """A panel's dots come as a view of a whole page of pixels, which would stay in memory."""
    return keep(file, image.copy())


def save(figure: Figure, pdf: Path, png: Path) -> None:
    plain_log_ticks(figure)
    # Left to itself, savefig draws a figure once more just to lay it out.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    with (
        patch.object(subset, "load_font", _without_typesetting),
        patch.object(PdfFile, "imageObject", _cut_out),
    ):
        FigureCanvasPdf(figure).print_figure(pdf, dpi=RASTER_DPI, metadata={"CreationDate": None})
    # Rendering the PDF costs a fraction of a second drawing by matplotlib.
    dpi = min(PNG_DPI, LONGEST_PNG_SIDE / figure.get_size_inches().max())
    with pypdfium2.PdfDocument(pdf) as document:
        picture = document[0].render(scale=dpi / 72).to_pil()
        picture.save(png, compress_level=2, dpi=(dpi, dpi))
