"""What the first screen says of a comparison, and the plots and figures behind it."""

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from anndata import AnnData

import cytovi_workflow as cw
from cytovi_workflow.report.headings import headings
from cytovi_workflow.report.palette import colours
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.cohort import describe_cohort
from cytovi_workflow.report.sections.comparison import show_comparison
from cytovi_workflow.report.sections.comparison_findings import findings
from report_cells import made_cells

TYPES = ["Classical", "Patrolling", "T cells", "B cells"]


def compared(rise=1.0, shift=0.0):
    """In R, monocytes are `rise` times as many, and T cells higher in CD2 by `shift`.

    Nine in ten monocytes are classical, and the given labels agree with the cell types.
    """
    rng, parts = np.random.default_rng(0), []
    for donor, group in enumerate(["HD"] * 2 + ["NR"] * 6 + ["R"] * 7):
        shares = np.array([0.045, 0.005, 0.6, 0.35]) * np.where(group == "R", [rise, rise, 1, 1], 1)
        types = rng.choice(4, 1500, p=shares / shares.sum())
        parts.append(pd.DataFrame({"sample": f"s{donor}", "group": group, "cluster": types}))
    obs = pd.concat(parts, ignore_index=True).rename(index=str)
    names = np.array(TYPES)[obs["cluster"]]
    lineages = np.where(obs["cluster"] < 2, "Monocytes", names)
    obs = obs.assign(cell_type=names, lineage=lineages, label=names).astype(str).astype("category")
    values = rng.normal(size=(len(obs), 2)).astype(np.float32)
    values[:, 1] += shift * ((obs["group"] == "R") & (names == "T cells"))
    cells = AnnData(values, obs, pd.DataFrame(index=["CD1", "CD2"]))
    return cells, cw.tl.compare(cells, "group", test="R", reference="NR")


def test_one_population_found_at_three_levels_is_one_finding():
    _, result = compared(rise=3)
    called = result.abundance.query("fdr < 0.05 and population in ['Classical', 'Monocytes']")
    assert set(called["level"]) == {"lineage", "cell_type", "label"}
    said = [one.text for one in findings(result) if one.row is not None]
    (text,) = [text for text in said if "Classical" in text or "Monocytes as" in text]
    assert "higher in R than in NR" in text and "(7 and 6 donors, FDR" in text


def test_no_difference_is_said_outright():
    (finding,) = findings(compared()[1])
    assert finding.text.startswith("No difference was found: 0 of ")


def test_a_state_hit_has_its_donors_in_the_page_and_in_a_vector_figure(tmp_path):
    cells, result = compared(shift=1)
    with Section(tmp_path, "") as section:
        show_comparison(section, "response", result)
    (hit,) = section.contents.hits
    own = cells[(cells.obs["cell_type"] == "T cells") & (cells.obs["group"] != "HD")]
    means = own.to_df()["CD2"].groupby(own.obs["sample"], observed=True).mean()
    assert hit.title == "CD2 in T cells"
    assert dict(zip(hit.plot.names, hit.plot.y, strict=True)) == pytest.approx(
        dict(means), abs=1e-4
    )
    assert hit.plot.colours == [colours(["HD", "NR", "R"])[group] for group in ["NR", "R"]]
    for name in ["means_cell_type", "volcano_state_cell_type"]:
        page = pypdfium2.PdfDocument(tmp_path / f"{name}.pdf")[0]
        assert not list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    page = pypdfium2.PdfDocument(tmp_path / "means_cell_type.pdf")[0]
    assert f"FDR {result.state['fdr'][0]:.2g}" in page.get_textpage().get_text_bounded()


@pytest.mark.parametrize(
    ("events", "said"), [(200, "every event was used"), (900, "a subsample of 1,200 events")]
)
def test_the_methods_count_the_cohort_and_name_a_subsample_only_if_drawn(tmp_path, events, said):
    with Section(tmp_path, "") as section:
        describe_cohort(section, made_cells(), [events] * 6, 0, list("aabbcc"))
    text = " ".join(method.text for method in section.contents.methods)
    assert said in text and "6 samples of 3 donors, in 2 batches and 1 panel" in text


def test_headings_name_the_groups_of_one_contrast_only():
    rows = [["contrast", "percent_test", "HLA-DR", "da_cluster"], ["R vs NR"]]
    assert headings(rows, {}) == ["Contrast", "% in R", "HLA-DR", "DA cluster"]
    assert headings([*rows, ["HD vs NR"]], {})[1] == "% in test group"
