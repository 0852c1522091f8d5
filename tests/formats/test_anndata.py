"""readfcs and pytometry are the independent side: their AnnData must mean what the file means."""

import numpy as np
import pandas as pd
import pytest
import readfcs

from cytovi_workflow import read_fcs
from cytovi_workflow.formats.fcs.spillover import parse_spillover
from cytovi_workflow.formats.from_anndata import source_of
from cytovi_workflow.formats.source import open_source
from instruments import fcs_bytes, float_file, flow_events, layout

KEYWORDS = {"SPILL": "2,FL2-A,FL1-A,1,0.1,0.2,1", "$P4G": 2, "$TIMESTEP": 0.01, "$CYT": "LSRII"}
KEYWORDS |= {"$NEXTDATA": 0}


@pytest.fixture
def tube(tmp_path):
    float_file(tmp_path / "a.fcs", flow_events(200, markers=("F4/80", "CD4", "CD8")), KEYWORDS)
    return tmp_path / "a.fcs"


def assert_same_source(found, expected):
    order = [found.detectors.index(name) for name in expected.detectors]
    assert [found.stains[n] for n in order] == expected.stains
    cells = expected.n_events
    np.testing.assert_allclose(found.read(0, cells)[:, order], expected.read(0, cells), 1e-6)
    assert {order.index(n): top for n, top in found.ceilings.items()} == expected.ceilings
    assert found.is_log_amplified == expected.is_log_amplified
    assert found.keywords.get("$CYT") == expected.keywords.get("$CYT")
    ours, theirs = (
        parse_spillover(source.keywords.get("SPILL", ""), source.detectors)
        for source in (found, expected)
    )
    np.testing.assert_equal(ours, theirs)


def test_read_fcs_stands_in_for_readfcs(tube):
    ours, theirs = read_fcs(tube, decode=False), readfcs.read(tube)
    pd.testing.assert_frame_equal(ours.var, theirs.var.astype(object))
    pd.testing.assert_frame_equal(ours.uns["meta"].pop("spill"), theirs.uns["meta"].pop("spill"))
    assert ours.uns["meta"] == theirs.uns["meta"]
    np.testing.assert_array_equal(ours.X, theirs.X)


@pytest.mark.parametrize(
    "read",
    [
        readfcs.read,
        lambda path: readfcs.read(path, False),
        read_fcs,
        lambda path: read_fcs(path, decode=False),
    ],
)
def test_an_anndata_gives_what_its_fcs_file_gives(tube, read):
    read(tube).write_h5ad(tube.with_suffix(".h5ad"))
    assert_same_source(open_source(tube.with_suffix(".h5ad")), open_source(tube))
    assert_same_source(source_of(read(tube)), open_source(tube))


def test_log_amplified_channels_are_decoded_once(tmp_path):
    stored = np.random.default_rng(0).integers(0, 1024, (50, 2)).astype("<u2")
    described = layout(50, [16, 16]) | {"$P1E": "4,1", "$P1R": 1024, "$P1S": "CD3"}
    described["$NEXTDATA"] = 0
    (path := tmp_path / "a.fcs").write_bytes(fcs_bytes(stored.tobytes(), described))
    for cells in (readfcs.read(path), read_fcs(path)):
        assert_same_source(source_of(cells), open_source(path))


def test_what_pytometry_did_is_neither_lost_nor_done_again(tube):
    cells = readfcs.read(tube)
    moved = ["Time", "FSC-A", "FSC-H"]
    cells.obs = cells.to_df()[moved]
    cells = cells[:, ["CD8", "F4/80", "CD4"]].copy()
    assert_same_source(source_of(cells), open_source(tube))

    cells.layers["original"] = cells.X.copy()
    assert not [key for key in source_of(cells).keywords if "SPILL" in key]

    cells = readfcs.read(tube)
    cells.X = np.arcsinh(cells.X / 150)
    np.testing.assert_allclose(source_of(cells).read(0, 200), cells.X, 1e-6)


def test_the_corpus_through_readfcs(real_data):
    for name in ["flowio/G11.fcs", "flowio/data1.fcs", "cytofqc/raw_cytof.fcs"]:
        path = real_data / "fcs_corpus" / name
        theirs = readfcs.read(path)
        assert read_fcs(path).var.columns.tolist() == theirs.var.columns.tolist()
        np.testing.assert_array_equal(source_of(theirs).preview, open_source(path).preview)
