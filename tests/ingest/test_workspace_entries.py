"""Which entry of a workspace a file gets, and what happens to the parts that cannot be read."""

import numpy as np
import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from instruments import float_file, flow_events

ML = "http://www.isac-net.org/std/Gating-ML/v2.0"
COLUMNS = flow_events(500)
CD3, CD4 = COLUMNS["FL1-A:CD3"] > 3000, COLUMNS["FL2-A:CD4"] > 3000


def gate(name, *channels, kind="RectangleGate", bound='min="3000"', inner="", corners=()):
    parts = [
        f'<gating:dimension gating:{bound}><data-type:fcs-dimension data-type:name="{channel}"/>'
        "</gating:dimension>"
        for channel in channels
    ]
    for corner in corners:
        values = "".join(f'<gating:coordinate data-type:value="{value}"/>' for value in corner)
        parts.append(f"<gating:vertex>{values}</gating:vertex>")
    return (
        f'<Population name="{name}" owningGroup=""><Gate><gating:{kind}>{"".join(parts)}'
        f"</gating:{kind}></Gate><Subpopulations>{inner}</Subpopulations></Population>"
    )


def negation(name, of):
    inputs = f'<Dependents><Dependent name="{of}"/></Dependents>'
    return f'<NotNode name="{name}" owningGroup="">{inputs}</NotNode>'


def axis(channel, kind, gain=1, **settings):
    given = " ".join(f'transforms:{key}="{value}"' for key, value in settings.items())
    parameter = f'<data-type:parameter data-type:name="{channel}"/>'
    return f'<transforms:{kind} {given} gain="{gain}">{parameter}</transforms:{kind}>'


def entry(gates, axes="", count=500, began="", matrix=""):
    return f"""<Sample><DataSet uri="file:/D:/tube.fcs"/>{matrix}
        <Transformations>{axes}</Transformations>
        <Keywords><Keyword name="$BTIM" value="{began}"/></Keywords>
        <SampleNode name="tube.fcs" sampleID="1" count="{count}">
        <Subpopulations>{gates}</Subpopulations></SampleNode></Sample>"""


@pytest.fixture
def ingest(tmp_path):
    def run(*entries, keywords=None, columns=COLUMNS, **settings):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.wsp"
        path.write_text(
            f"""<Workspace flowJoVersion="10.8" xmlns:gating="{ML}/gating"
            xmlns:transforms="{ML}/transformations" xmlns:data-type="{ML}/datatypes">
            <SampleList>{"".join(entries)}</SampleList></Workspace>"""
        )
        file = float_file(tmp_path / "tube.fcs", columns, keywords)
        workspace = {"file": str(path)} | (settings or {"population": "T"})
        events, record = ingest_sample(Request(file=file, cleaning={"workspace": workspace}))
        return np.isin(np.arange(500), events.event), events, record

    return run


def test_a_tube_of_the_same_name_is_told_apart(ingest):
    other, own = gate("T", "FL2-A"), gate("T", "FL1-A")
    assert (ingest(entry(other, count=800), entry(own))[0] == CD3).all()
    tubes = entry(other, began="09:00:00"), entry(own, began="10:30:00")
    assert (ingest(*tubes, keywords={"$BTIM": "10:30:00"})[0] == CD3).all()
    with pytest.raises(WorkflowError, match="has 800 events, and the file has 500"):
        ingest(entry(other, count=800))


POLYGON = {"kind": "PolygonGate", "corners": [(0, 0), (9, 0), (0, 9)]}
FLAT_BIEX = axis("FL3-A", "biex", length=256, maxRange=262144, neg=0, width=0, pos=4.4)


@pytest.mark.parametrize(
    ("bad", "axes", "cause"),
    [
        (gate("Bad", "FL2-A", "FL3-A", kind="CurlyQuad"), "", "cannot read the gate 'Bad'"),
        (gate("Bad", "FL2-A", "FL3-A", **POLYGON), axis("FL3-A", "miltenyi"), "axis FL3-A"),
        (gate("Bad", "FL2-A", "FL3-A", **POLYGON), FLAT_BIEX, "axis FL3-A"),
        (gate("Bad", "Ratio"), "", "the file lacks: Ratio"),
    ],
    ids=["gate", "unknown axis", "impossible axis", "derived channel"],
)
def test_an_unreadable_part_blocks_only_what_uses_it(ingest, bad, axes, cause):
    bad = bad.replace("<Subpopulations>", "<Subpopulations>" + gate("Below", "FL1-A"))
    sample = entry(bad + gate("T", "FL1-A") + negation("Good", "T") + negation("Not", "Bad"), axes)
    kept, _, record = ingest(sample)
    assert (kept == CD3).all() and (ingest(sample, population="Good")[0] == ~CD3).all()
    assert [g.population for g in record.gates if cause in g.problem] == ["Bad", "Bad/Below", "Not"]
    assert ingest(sample, labels="leaves")[1].label_names == ["Good", "T"]
    for name in ("Below", "Not"):
        with pytest.raises(WorkflowError, match=cause):
            ingest(sample, population=name)


def test_a_rectangle_needs_no_axis(ingest):
    assert (ingest(entry(gate("T", "FL1-A"), axis("FL1-A", "miltenyi")))[0] == CD3).all()


@pytest.mark.parametrize(
    ("gain", "top", "per_tick"), [(0.01, 5, 0.01), (0.2, 100, 0.2), (1, 500, 1), (1, 40, 0.08)]
)
def test_a_time_gate_is_on_flowjos_clock(ingest, gain, top, per_tick):
    clock = axis("Time", "linear", gain, minRange=0, maxRange=top)
    sample = entry(gate("T", "Time", bound=f'max="{200 * per_tick}"'), clock)
    assert (ingest(sample, keywords={"$TIMESTEP": 0.08})[0] == (COLUMNS["Time"] < 200)).all()


def test_a_gate_on_an_uncompensated_channel_sees_the_spill(ingest):
    rows = "".join(
        "<transforms:spillover>"
        + "".join(f'<transforms:coefficient transforms:value="{value}"/>' for value in row)
        + "</transforms:spillover>"
        for row in [[1, 0.5], [0, 1]]
    )
    names = "".join(f'<data-type:parameter data-type:name="FL{n}-A"/>' for n in (1, 2))
    matrix = f"""<transforms:spilloverMatrix name="m" prefix="Comp-" suffix="">
        <data-type:parameters>{names}</data-type:parameters>{rows}</transforms:spilloverMatrix>"""
    seen = COLUMNS["FL2-A:CD4"] + 0.5 * COLUMNS["FL1-A:CD3"]
    for channel, expected in (("FL2-A", seen > 3000), ("Comp-FL2-A", CD4)):
        sample = entry(gate("T", channel), matrix=matrix)
        assert (ingest(sample, columns=COLUMNS | {"FL2-A:CD4": seen})[0] == expected).all()
