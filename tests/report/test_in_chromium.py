"""The page in a real browser, offline, with names that look like markup."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from playwright.sync_api import sync_playwright

from cytovi_workflow.pipeline.steps import report
from cytovi_workflow.report.palette import GREY, colours
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import panels
from report_cells import made_cells, write_cells
from running import REPOSITORY

MARKUP = '=</script><!--<b id="made">{{ 7*7 }}&amp;</b>'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def mailed(tmp_path_factory):
    """A page alone in a folder. Its left cells are s0, with CD5 low; its right ones s1, imputed."""
    folder = tmp_path_factory.mktemp("results")
    cells = made_cells(samples=2, batches=1, events=500, gaps=2)
    right = (cells.obs["sample"] == "s1").to_numpy()
    cells.umap[:] = np.column_stack([right, right])
    cells.after[:, 4], cells.before[~right, 4] = 8 * right, 4
    cells.obs[MARKUP.replace("/", "")] = pd.Categorical(np.where(right, MARKUP, None))
    cells.obs["da_score_x"] = np.where(right, 2.0, 0.0)
    with Section(folder / "section", MARKUP) as section:
        section.finding("differences", MARKUP)
        section.caution(MARKUP)
        section.method(MARKUP, MARKUP)
        table = {"name": ["s10", MARKUP, "s2", "s1"], "fdr": [0.2, 1e-8, None, 0.03]}
        section.table("tests", pd.DataFrame(table), MARKUP)
        section.figure("empty", panels()[0], pd.DataFrame({MARKUP: []}), MARKUP)
    page = tmp_path_factory.mktemp("inbox") / "report.html"
    cohort, template = (
        write_cells(cells, folder / "c.h5ad"),
        REPOSITORY / "workflow/report/page.html",
    )
    report.run([folder / "section"], cohort, [template], page, MARKUP, 1000, 0)
    return page


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def tab(browser):
    """Fails the test on a script's error, or a request for anything but the page."""
    tab, faults = browser.new_page(offline=True, viewport={"width": 1400, "height": 1400}), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
    yield tab
    tab.close()
    assert not faults


def corners(tab):
    """The colours of the lower left and the upper right cells."""
    return tab.evaluate("""[0.03, 0.97].map(at => {
        const canvas = document.querySelector("canvas"), side = canvas.width;
        return [...canvas.getContext("2d").getImageData(at * side, (1 - at) * side, 1, 1).data];
    })""")


def assert_corners(tab, left, right):
    expected = 255 * np.array([to_rgb(left), to_rgb(right)])
    np.testing.assert_allclose(np.array(corners(tab))[:, :3], expected, atol=3)


def test_names_stay_text(tab, mailed):
    tab.goto(mailed.as_uri())
    tab.select_option("#colour-by", label=MARKUP.replace("/", ""))
    assert tab.locator("#made").count() == 0
    assert tab.title() == MARKUP
    for place in ["#summary", "nav", "figcaption", "tbody", "#methods", "#legend"]:
        assert MARKUP in tab.locator(place).first.text_content()
    assert tab.locator("tbody td").nth(2).text_content() == MARKUP


def test_tables_sort_and_filter(tab, mailed):
    tab.goto(mailed.as_uri())
    table = tab.locator(".table").first

    def names():
        return table.locator("tbody tr:visible td:first-child").all_text_contents()

    for column, expected in [
        ("fdr", [MARKUP, "s1", "s10", "s2"]),
        ("fdr", ["s10", "s1", MARKUP, "s2"]),
        ("name", [MARKUP, "s1", "s2", "s10"]),
    ]:
        table.get_by_text(column, exact=True).click()
        assert names() == expected
    for query, expected in [
        ("S1", ["s1", "s10"]),
        ("fdr < 0.05", [MARKUP, "s1"]),
        ("fdr>=0.03 s1", ["s1", "s10"]),
        ("name=s1", ["s1"]),
        ("", [MARKUP, "s1", "s2", "s10"]),
    ]:
        table.locator("input").fill(query)
        assert names() == expected


def test_the_umap_takes_the_figures_colours_and_marks_imputed_values(tab, mailed):
    tab.goto(mailed.as_uri())
    viridis, by_sample = colormaps["viridis"], colours(["s0", "s1"])
    tab.select_option("#colour-by", label="sample")
    assert_corners(tab, by_sample["s0"], by_sample["s1"])
    tab.locator("#legend button", has_text="s1").click()
    assert_corners(tab, GREY, by_sample["s1"])
    tab.select_option("#colour-by", label="da_score_x")
    assert_corners(tab, colormaps["RdBu_r"](0.5), colormaps["RdBu_r"](1.0))

    tab.select_option("#colour-by", label="CD5 (partly imputed)")
    assert_corners(tab, viridis(0.0), viridis(1.0))
    note = tab.inner_text("#imputed")
    assert "imputed in 50%" in note and "r = 0.80" in note
    side = tab.locator("canvas").bounding_box()["width"]
    tab.hover("canvas", position={"x": 0.97 * side, "y": 0.03 * side})
    assert "8 (imputed)" in tab.inner_text("#tip") and "sample: s1" in tab.inner_text("#tip")
    tab.select_option("#values", "corrected")
    assert_corners(tab, viridis(0.0), GREY)
    tab.select_option("#values", "measured")
    assert_corners(tab, viridis(0.5), GREY)

    tab.dblclick("canvas")
    assert_corners(tab, "white", "white")
    tab.click("#reset")
    assert_corners(tab, viridis(0.5), GREY)


def test_the_demos_page_opens_with_every_figure_and_colouring(tab, demo):
    tab.goto((demo / "results/report.html").as_uri())
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list(demo.glob("results/figures/*/*.png"))) and min(widths) > 300
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    choices = tab.locator("#colour-by option").all_text_contents()
    assert {"cluster", "condition", "da_score_disease", "CD3", "CD64 (partly imputed)"} <= {
        *choices
    }
    for choice in ["condition", "da_score_disease", "CD3"]:
        before = tab.evaluate("document.querySelector('canvas').toDataURL()")
        tab.select_option("#colour-by", label=choice)
        assert tab.evaluate("document.querySelector('canvas').toDataURL()") != before
