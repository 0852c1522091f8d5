import pandas as pd
import pytest

from cytovi_workflow.benchmark.integration_report import describe
from cytovi_workflow.report.section import Section


@pytest.mark.parametrize(
    ("ours", "expected"),
    [(0.55, []), (0.21, ["Batch effects may"]), (0.1, ["Batch effects may", "Correction did not"])],
)
def test_the_report_warns_where_correction_falls_short(tmp_path, ours, expected):
    table = pd.DataFrame(
        {"method": ["uncorrected", "cytovi", "harmony"], "ilisi": [0.2, ours, 0.6]}
    )
    table = table.assign(scaling="default", status="ok", cells_scored=500, share_embedded=1)
    with Section(tmp_path, "Integration") as section:
        describe(section, table, pd.DataFrame(), pd.DataFrame())
    cautions = [" ".join(text.split()[:3]) for text in section.contents.cautions]
    assert cautions == expected


def test_the_summary_gives_both_parts_of_each_total(tmp_path):
    scores = {"total": [0.7, 0.8], "bio_conservation": [0.9, 0.8], "batch_correction": [0.4, 0.8]}
    table = pd.DataFrame({"method": ["uncorrected", "cytovi"]} | scores)
    table = table.assign(scaling="default", status="ok", cells_scored=500, share_embedded=1)
    with Section(tmp_path, "Integration") as section:
        describe(section, table, pd.DataFrame(), pd.DataFrame({"batch": ["a", "b"]}))
    ((_, text),) = section.contents.findings
    assert text.endswith("CytoVI 0.80 (0.80; 0.80), Uncorrected 0.70 (0.90; 0.40).")
