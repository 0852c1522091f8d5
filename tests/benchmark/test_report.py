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
