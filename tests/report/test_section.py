import csv
from functools import partial

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from scipy.spatial.distance import pdist

from cytovi_workflow.benchmark.attempt import attempt
from cytovi_workflow.report.palette import colours
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import panels
from cytovi_workflow.report.summary import read_sections
from cytovi_workflow.sheets.reading import tidy
from cytovi_workflow.sheets.tables import write_table

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
RGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def as_seen(palette, vision):
    """CIELAB coordinates."""
    rgb = np.array([to_rgb(colour) for colour in palette])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    xyz = (linear @ np.transpose(vision)).clip(0, 1) @ RGB_TO_XYZ.T / RGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISIONS)
def test_fifty_categories_stay_apart_for_colour_blind_readers(vision):
    seen = as_seen(colours(range(50)).values(), VISIONS[vision])
    assert pdist(seen).min() > 8
    assert pdist(seen[:10]).min() > 15


def test_colours_do_not_depend_on_the_order_of_the_categories():
    names = ["run10", "run2", "run02", "HD", "run1"]
    assert colours(names) == colours(names[::-1] * 2)
    assert list(colours(names)) == ["HD", "run1", "run02", "run2", "run10"]


def test_a_figure_is_a_pdf_with_text_a_png_and_its_table(tmp_path):
    figure, (axes,) = panels(size=(4, 2))
    axes.plot([1, 100], [1, 2], color="#ff0000", lw=20)
    axes.set(title=r"$\bad{ \$5 $", xscale="log", ylabel="CD8α")  # noqa: RUF001
    with Section(tmp_path, "Title") as section:
        section.figure("line", figure, pd.DataFrame({"x": [1, 100]}), "A line.")
    text = pypdfium2.PdfDocument(tmp_path / "line.pdf")[0].get_textpage().get_text_range()
    assert r"$\bad{ \$5 $" in text and "CD8α" in text  # noqa: RUF001
    assert "100" in text.split() and "mathdefault" not in text
    assert b"/Type3" not in (tmp_path / "line.pdf").read_bytes()
    pixels = np.array(Image.open(tmp_path / "line.png").convert("RGB"))
    assert (pixels == [255, 0, 0]).all(axis=2).mean() > 0.05
    assert pd.read_csv(tmp_path / "line.tsv")["x"].tolist() == [1, 100]


def save_dots(folder, count):
    figure, grid = panels(16, size=(3, 3))
    for axes in grid[:count]:
        axes.scatter([0, 1], [0, 1], rasterized=True)
    with Section(folder, "Title") as section:
        section.figure("dots", figure, pd.DataFrame(), "Dots.")


def test_memory_does_not_grow_by_a_page_of_pixels_with_every_panel(tmp_path):
    one, many = (attempt(partial(save_dots, tmp_path, count)).peak_mb for count in (1, 16))
    page = (12 * 200) ** 2 * 4 / 2**20
    assert many - one < 5 * page


def test_numbers_are_written_as_pandas_writes_them(tmp_path):
    numbers = np.r_[np.random.default_rng(0).lognormal(0, 9, 200), np.nan, -np.inf, 0, -0.0, 3]
    table = pd.DataFrame({"a": numbers, "b": numbers.astype("float32"), "c": 7})
    table["d"] = table["a"].astype("Float64")
    write_table(table, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == table.to_csv(
        sep="\t", index=False, float_format="%.6g"
    )


def test_names_are_no_formulas_in_a_table_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+ve", "-ve", "@home", 'tab\tand "quote"', "plain"]
    table = pd.DataFrame({"=a": names, "b": pd.Categorical(names), "c": -1.5})
    write_table(table.rename(columns={"b": "c"}), tmp_path / "t.tsv")
    with (tmp_path / "t.tsv").open(newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row[:2])
    assert [[tidy(cell) for cell in row] for row in rows[1:]] == [[n, n, "-1.5"] for n in names]
    assert table["=a"].tolist() == names


def test_a_section_takes_in_another(tmp_path):
    with Section(tmp_path / "part", "Part") as part:
        part.table("late", pd.DataFrame({"x": [1]}), "Later.")
        part.caution("Second.")
    with Section(tmp_path / "whole", "Whole") as whole:
        whole.caution("First.")
        whole.include(part.folder)
    (read,) = read_sections([whole.folder]).values()
    assert (read.title, read.cautions) == ("Whole", ["First.", "Second."])
    assert (whole.folder / f"{read.items[0].name}.tsv").read_text() == "x\n1\n"
