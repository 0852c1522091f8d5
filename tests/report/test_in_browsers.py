"""The page in Chromium and Firefox: its first screen, cards, tables, downloads and print."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from selenium.webdriver import Keys

from cytovi_workflow.populations.annotation import read_names, renamed
from cytovi_workflow.report.palette import colours
from known_report import B_CELLS, CATALOGUE, EVENTS, MARKUP

TABLE = "#section-1 .table"


def names(tab):
    return tab.texts(f"{TABLE}[data-table='0'] .scroll td:first-child")


def test_the_first_screen_has_the_cautions_and_each_finding_with_its_donors(tab):
    assert tab.texts("#verdict h2") == ["Read this caution before you trust the results."]
    assert tab.texts("#summary .hit h3")[0] == "B cells"
    said = tab.texts("#summary .hit p")[0]
    assert said.startswith("B cells are higher in R than in NR: 16% against 6% (6 donors in each")
    shares = [float(text.split(": ")[1]) for text in tab.texts("#summary .hit circle")[:12]]
    assert sorted(shares) == pytest.approx(sorted(100 * B_CELLS / EVENTS))
    for selector in ["#verdict", "#summary .hit"]:
        box = tab.find(selector).rect
        assert box["y"] + box["height"] < 700


def test_names_stay_text(tab):
    assert tab.driver.title == MARKUP
    for view in ["summary", "populations", "explorer", "section-1", "methods"]:
        tab.go(view)
        assert MARKUP in tab.find(f"#{view}").text
    tab.go("populations")
    tab.click("#tree a", MARKUP)
    assert tab.texts("#card h2") == [MARKUP]
    assert not tab.texts("#made")


@pytest.mark.parametrize(
    ("view", "link", "text"),
    [
        ("summary", ".hit a", "B cells"),
        ("summary", "#verdict a", "B cells"),
        ("section-2", "#section-2 td a", "B cells"),
        ("section-1", "#section-1 td a", "2"),
        ("explorer", "#legend a[aria-label='Card of B cells']", ""),
    ],
)
def test_a_name_leads_to_its_card(tab, view, link, text):
    tab.go(view)
    tab.click(link, text)
    assert tab.texts("#card h2") == ["B cells"]


def test_a_card_has_the_populations_numbers_gate_markers_and_tests(tab):
    tab.click(".hit a", "B cells")
    facts = dict(zip(tab.texts("#card dt"), tab.texts("#card dd"), strict=True))
    assert list(facts.values()) == ["11%", str(B_CELLS.sum()), "0.7", "0.95"]
    assert tab.texts("#card .cautions")[0].startswith("Look twice")
    assert tab.texts(".histograms > div")[:2] == ["CD5 +8.0 (imputed)", "CD1 +6.0"]
    assert " ".join(tab.texts(".gates p")[0].split()) == "B cells in All cells: CD1 > 3.5."
    assert tab.texts("#card circle")[0] == "s0: 5"
    tab.choose("#card label:last-child select", "Lymphocytes")
    assert tab.texts("#card circle")[0] == "s0: 20"
    row = dict(zip(tab.texts("#card th"), tab.texts("#card td")[:8], strict=False))
    assert (row["% in R"], row["% in NR"], row["Donors in R"]) == ("16", "6", "6")


def test_files_download_from_a_mailed_copy(tab, mailed):
    drawing = ElementTree.parse(tab.download(".hit .file"))
    assert {"R", "NR"} <= {text.text for text in drawing.iterfind(".//{*}text")}
    tab.go("section-1")
    for name in ["umaps.pdf", "umaps.tsv", "tests.tsv"]:
        saved = tab.download(f"[download='correction_{name}']")
        assert saved.read_bytes() == (mailed[1] / "correction" / name).read_bytes()
    assert tab.find("#section-1 img").get_attribute("alt") == "Two maps"


def test_renaming_and_merging_save_the_table_that_the_workflow_reads(tab, tmp_path):
    tab.go("populations")
    for population, name in [("Monocytes, CD14dim", "b CELLS"), ("Monocytes, CD14+", '+"Mo"')]:
        tab.find(f"[aria-label='New name for {population}']").send_keys(name, Keys.TAB)
    assert "B cells: 2 clusters, 31%" in tab.find("#names-state").text
    given = read_names(tab.download("#save-names"), list("0123"), "id-0123456789", tmp_path)
    types = renamed(CATALOGUE, given)["cell_type"].sort_index()
    assert list(types) == ['+"Mo"', "B cells", "B cells", MARKUP]
    assert not list(tmp_path.iterdir())
    tab.go("explorer")
    assert tab.texts("#legend button") == ['+"Mo"', "B cells", MARKUP]


def test_tables_are_rounded_and_sort_by_exact_values(tab):
    tab.go("section-1")
    assert tab.texts(f"{TABLE} th")[:5] == ["Name", "Cluster", "Marker", "% of cells", "FDR"]
    assert tab.texts(f"{TABLE} tr:nth-child(2) td") == [MARKUP, "12", "CD141", "6.12", "1.0e-8"]
    for column, expected in [
        ("FDR", [MARKUP, "s1", "s10", "s2"]),
        ("FDR", ["s10", "s1", MARKUP, "s2"]),
        ("Name", [MARKUP, "s1", "s2", "s10"]),
    ]:
        tab.click(f"{TABLE} th button", column)
        assert names(tab) == expected


def test_filters_are_read_as_people_type_them(tab):
    tab.go("section-1")
    fill = """const input = document.querySelector(arguments[0]);
    input.value = arguments[1];
    input.dispatchEvent(new Event("input"));"""
    for queries, expected in [
        (["fdr<0.05", "FDR < 0,05", "fdr<5%", "fdr ≤ 5 %", "fdr<.05", "fdr<5e-2"], [MARKUP, "s1"]),
        (["cluster 2", "Cluster=2", "cluster 2, CD14", "fdr>0.05"], ["s10"]),
        (["CD14", "cd14", "marker CD14", "percent<5%", "% of cells < 5"], ["s10", "s1"]),
        (["S1", "name=s1", "CD14 and fdr<0,05"], ["s1"]),
        (["percent>1,000"], ["s2"]),
        (["CD1"], []),
    ]:
        for query in queries:
            tab.run(fill, f"{TABLE} input", query)
            assert names(tab) == expected, query
    for query, said in [("fdrr<0.05", 'No column is called "fdrr"'), ("fdr<low", "not a number")]:
        tab.run(fill, f"{TABLE} input", query)
        assert len(names(tab)) == 4 and said in tab.find(f"{TABLE} output").text
    tab.go("section-2")
    for query, name in [("cluster 1", "Monocytes, CD14dim (cluster 1)"), ("cluster 2", "B cells")]:
        tab.run(fill, "#section-2 input", query)
        assert tab.texts("#section-2 [data-table='2'] td:first-child") == [name]


@pytest.mark.parametrize("elsewhere", ["#methods", "about:blank"])
def test_back_leaves_the_controls_and_what_they_show_in_step(tab, elsewhere):
    tab.go("explorer")
    tab.choose("#colour-by", "Batch")
    tab.go("section-1")
    tab.find(f"{TABLE} input").send_keys("CD141")
    tab.go("methods") if elsewhere == "#methods" else tab.driver.get(elsewhere)
    tab.driver.back()
    tab.wait(lambda: tab.find("#section-1").is_displayed())
    query = tab.find(f"{TABLE} input").get_property("value")
    assert len(names(tab)) == (1 if query else 4)
    assert query or elsewhere != "#methods"
    tab.go("explorer")
    assert tab.texts("#legend h3") == tab.texts("#colour-by :checked")


def test_copied_methods_keep_the_numbers_of_their_references(tab):
    tab.go("methods")
    copied = tab.run(
        "getSelection().selectAllChildren(document.getElementById('methods'));"
        "return getSelection().toString()"
    )
    (number,) = re.findall(r"^\[(\d+)\] Benjamini Y", copied, re.MULTILINE)
    assert re.search(rf"controlled at 0.05 [^.]*Benjamini-Hochberg[^.]*\[{number}, ", copied)
    assert "R (6 donors) than in NR (6 donors)" in copied and "measured values" in copied


def test_print_has_the_tests_whole_numbers_and_the_legends_colours(tab):
    pages = list(tab.printed())
    texts = [page.get_textpage().get_text_bounded() for page in pages]
    words = " ".join(" ".join(texts).split())
    assert all(f"{number:,}" in words.split() for number in range(1000, 1030))
    assert re.search(r"B cells cell type 16 6 6 6 1\.\d+", words)
    # The list of populations has no colours but its legend's.
    page = next(page for page, text in zip(pages, texts, strict=True) if "Differs in" in text)
    pixels = page.render(scale=2, rev_byteorder=True).to_numpy()[..., :3]
    wanted = 255 * np.array(to_rgb(colours(CATALOGUE["cell_type"])["B cells"]))
    assert (np.abs(pixels - wanted).max(axis=2) < 4).sum() > 20


def test_every_view_of_the_demo_opens_and_fits_a_phone(browser, demo):
    browser.open(demo / "results/report.html")
    browser.driver.set_window_size(500, 900)
    try:
        for link in browser.run(
            "return [...document.querySelectorAll('.views a')].map(a => a.hash)"
        ):
            browser.go(link[1:])
            assert browser.run("return document.documentElement.scrollWidth <= innerWidth"), link
    finally:
        browser.driver.set_window_size(1400, 1200)
    widths = browser.run("return [...document.images].map((image) => image.naturalWidth)")
    assert len(widths) == len(list(demo.glob("results/figures/*/*.png"))) and min(widths) > 200
    browser.go("summary")
    browser.click(".hit h3 a")
    assert browser.texts("#card .found") and browser.texts("#card .gates b")
    assert not browser.run("return faults")
