import numpy as np
import pandas as pd

from cytovi_workflow.analyses.clinical.readouts import Measured, sample_readouts
from cytovi_workflow.config.analyses import Clinical
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.clinical import describe_readouts


def test_a_population_that_is_detected_in_no_sample_is_still_drawn(tmp_path):
    settings = Clinical(ratio=("Kappa", "Lambda"))
    groups, measured = pd.Series(["B"] * 99 + ["CLL"]), Measured(None, np.ones((100, 2)))
    rows = sample_readouts(groups, None, measured, {"B": ["B"], "CLL": ["CLL"]}, [], settings)
    with Section(tmp_path, "Read-outs") as section:
        describe_readouts(section, pd.DataFrame(rows).assign(sample="a", outcome="x"), settings)
    assert [item.name for item in section.contents.items] == ["shares", "share_and_ratio"]
