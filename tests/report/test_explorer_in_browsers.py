"""The explorer in Chromium and Firefox. `known_report` says where its cells lie."""

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from selenium.webdriver import Keys

from cytovi_workflow.report.palette import GREY, colours
from known_report import B_CELLS, CATALOGUE

MAP, BIAXIAL = "#after .map canvas", "#after .biaxial canvas"
LOWER_LEFT, UPPER_RIGHT = (0.03, 0.97), (0.97, 0.03)
BY_TYPE = colours(CATALOGUE["cell_type"])


@pytest.fixture
def tab(tab):
    tab.go("explorer")
    return tab


def shows(tab, canvas, expected):
    wanted = 255 * np.array([to_rgb(colour) for colour in expected.values()])
    return np.abs(tab.colours(canvas, *expected) - wanted).max() <= 3


def test_colours_are_the_figures_and_imputed_values_are_marked(tab):
    viridis, diverging = colormaps["viridis"], colormaps["RdBu_r"]
    assert shows(tab, MAP, {UPPER_RIGHT: BY_TYPE["B cells"]})
    tab.click("#legend button", "Monocytes")
    assert shows(tab, MAP, {LOWER_LEFT: BY_TYPE["Monocytes"], UPPER_RIGHT: GREY})
    tab.click("#clear")
    tab.choose("#colour-by", "Score")
    assert shows(tab, MAP, {LOWER_LEFT: diverging(0.5), UPPER_RIGHT: diverging(1.0)})
    assert tab.find("#legend").text.splitlines() == ["Score", "2: in R", "-2: in NR"]
    tab.choose("#colour-by", "CD5 (partly imputed)")
    assert shows(tab, MAP, {LOWER_LEFT: viridis(0.0), UPPER_RIGHT: viridis(1.0)})
    assert "imputed in 11%" in tab.find("#imputed").text
    tab.trace(MAP, [UPPER_RIGHT])
    assert "8 (imputed)" in tab.find("#tip").text and "B cells" in tab.find("#tip").text
    tab.click("#hide-imputed")
    assert shows(tab, MAP, {LOWER_LEFT: viridis(0.0), UPPER_RIGHT: GREY})


def test_before_correction_is_the_map_of_the_uncorrected_values(tab):
    by_batch, before = colours(["b0", "b1"]), "#before .map canvas"
    tab.choose("#colour-by", "Batch")
    tab.choose("#values", "before correction")
    assert not tab.find(MAP).is_displayed()
    assert shows(tab, before, {LOWER_LEFT: by_batch["b0"], UPPER_RIGHT: by_batch["b1"]})
    tab.choose("#colour-by", "CD5 (partly imputed)")
    tab.choose("#values", "before and after")
    assert shows(tab, before, {LOWER_LEFT: colormaps["viridis"](0.5)})
    assert shows(tab, MAP, {LOWER_LEFT: colormaps["viridis"](0.0)})


def test_a_gate_in_one_plot_selects_in_all(tab):
    tab.choose("#after [aria-label='Marker on the x axis']", "CD1")
    tab.trace(BIAXIAL, [(0.6, 0.01), (0.995, 0.01), (0.995, 0.95), (0.6, 0.95)])
    assert tab.find("#selection output").text == (
        f"{B_CELLS.sum()} of 4,800 cells selected. B cells 100%"
    )
    assert shows(tab, MAP, {LOWER_LEFT: GREY, UPPER_RIGHT: BY_TYPE["B cells"]})
    tab.choose("#tool", "selects cells")
    tab.trace(MAP, [(0.005, 0.8), (0.2, 0.8), (0.2, 0.995), (0.005, 0.995)])
    assert tab.find("#selection output").text.startswith(f"{4800 - B_CELLS.sum():,} of 4,800")


def test_the_map_moves_and_zooms_by_keys(tab):
    b_cells = BY_TYPE["B cells"]
    tab.find(MAP).send_keys(Keys.RIGHT * 4, Keys.UP * 4)
    assert shows(tab, MAP, {(0.57, 0.43): b_cells})
    tab.find(MAP).send_keys("+")
    assert shows(tab, MAP, {(0.605, 0.395): b_cells, (0.57, 0.43): "white"})
    tab.click("#reset")
    assert shows(tab, MAP, {UPPER_RIGHT: b_cells})


def test_two_fingers_zoom_the_map_and_one_is_left_to_scroll_the_page(tab):
    b_cells = BY_TYPE["B cells"]
    assert tab.find(MAP).value_of_css_property("touch-action") == "pan-x pan-y"
    tab.trace(MAP, [(0.5, 0.7), (0.5, 0.6), (0.5, 0.4)], kind="touch")
    assert shows(tab, MAP, {UPPER_RIGHT: b_cells})
    tab.trace(
        MAP,
        [(0.4, 0.5), (0.3, 0.5), (0.2, 0.5)],
        [(0.6, 0.5), (0.7, 0.5), (0.8, 0.5)],
        kind="touch",
    )
    assert shows(tab, MAP, {UPPER_RIGHT: "white", LOWER_LEFT: "white"})
