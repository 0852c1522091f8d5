import numpy as np
import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from instruments import float_file, flow_events

GATING_ML = "http://www.isac-net.org/std/Gating-ML/v2.0"
SPILL = np.array([[1, 0.5], [0, 1]])


def population(name, channel, inner=""):
    return f"""<Population name="{name}" owningGroup="" count="0"><Gate><gating:RectangleGate>
        <gating:dimension gating:min="3000">
        <data-type:fcs-dimension data-type:name="Comp-{channel}"/>
        </gating:dimension></gating:RectangleGate></Gate><Subpopulations>{inner}</Subpopulations>
        </Population>"""


@pytest.fixture
def gated(tmp_path):
    """Ingest of a file whose workspace has T, T/Helper and Helper, and the true positives."""
    columns = flow_events(500, markers=["CD3", "CD4"])
    cd3, cd4 = columns["FL1-A:CD3"] > 3000, columns["FL2-A:CD4"] > 3000
    columns["FL2-A:CD4"] += 0.5 * columns["FL1-A:CD3"]
    rows = "".join(
        "<transforms:spillover>"
        + "".join(f'<transforms:coefficient transforms:value="{value}"/>' for value in row)
        + "</transforms:spillover>"
        for row in SPILL
    )
    gates = population("T", "FL1-A", population("Helper", "FL2-A")) + population("CD4", "FL2-A")
    (tmp_path / "g.wsp").write_text(
        f"""<Workspace flowJoVersion="10.8" xmlns:gating="{GATING_ML}/gating"
        xmlns:transforms="{GATING_ML}/transformations" xmlns:data-type="{GATING_ML}/datatypes">
        <SampleList><Sample><DataSet uri="file:/D:/my%20tube.fcs"/>
        <transforms:spilloverMatrix name="m" prefix="Comp-" suffix=""><data-type:parameters>
        <data-type:parameter data-type:name="FL1-A"/><data-type:parameter data-type:name="FL2-A"/>
        </data-type:parameters>{rows}</transforms:spilloverMatrix><Transformations/><Keywords/>
        <SampleNode name="Tube" sampleID="1"><Subpopulations>{gates}</Subpopulations></SampleNode>
        </Sample></SampleList></Workspace>"""
    )

    def ingest(name="my tube.fcs", **settings):
        workspace = {"file": str(tmp_path / "g.wsp")} | settings
        file = float_file(tmp_path / name, columns)
        return ingest_sample(Request(file=file, cleaning={"workspace": workspace}))[0]

    return ingest, cd3, cd4


def test_a_population_is_kept_and_compensated_by_the_workspace(gated):
    ingest, cd3, cd4 = gated
    events = ingest(population="t")
    np.testing.assert_array_equal(events.event, np.flatnonzero(cd3))
    np.testing.assert_array_equal(events.values[:, 1] > 2, cd4[cd3])


def test_the_deepest_gate_labels_and_unrelated_gates_cancel(gated):
    ingest, cd3, cd4 = gated

    def labels(names):
        events = ingest(labels=names)
        return np.array([*events.label_names, ""])[events.label_codes].tolist()

    assert labels(["Helper", "T"]) == np.select([cd3 & cd4, cd3], ["Helper", "T"], "").tolist()
    assert labels("leaves") == np.where(cd4 & ~cd3, "CD4", "").tolist()


def test_what_the_workspace_lacks(gated):
    ingest = gated[0]
    assert ingest("other.fcs", labels="leaves").label_names == []
    with pytest.raises(WorkflowError, match="not in the workspace"):
        ingest("other.fcs", population="T")
    with pytest.raises(WorkflowError, match=r"no population 'B'.*T, Helper, CD4"):
        ingest(population="B")


def test_counts_lie_within_one_per_cent_of_flowjos(real_data):
    folder = real_data / "flowsom_68983"
    workspace = {"file": str(folder / "gating.wsp"), "population": "T cells", "labels": "leaves"}
    request = Request(file=str(folder / "fcs/68983.fcs"), cleaning={"workspace": workspace})
    events, record = ingest_sample(request)
    large = [gate for gate in record.gates if gate.flowjo_events >= 100]
    assert len(large) == 14
    assert max(abs(gate.events / gate.flowjo_events - 1) for gate in large) < 0.01
    assert events.header.n_events == pytest.approx(10745, rel=0.01)
    helpers = events.label_codes == events.label_names.index("CD4 T cells")
    assert helpers.sum() == pytest.approx(7480, rel=0.01)
