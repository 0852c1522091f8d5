from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml

import cytovi_workflow as cw
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest import sample
from cytovi_workflow.ingest.channels import assign_channels
from cytovi_workflow.ingest.mass.barcodes import debarcode
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.pipeline.new_project import draft_analysis
from cytovi_workflow.pp._prepare import RECORDS
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.mass import describe_barcodes
from cytovi_workflow.sheets.barcodes import Key, read_key
from instruments import float_file
from mass_events import BEADS, CODES, NAMES, PALLADIUM, barcodes_of, pool_of, run_of, write_key

KEY = Key(PALLADIUM, dict(zip(NAMES, map(tuple, CODES), strict=True)))
CHANNELS = assign_channels([f"Pd{mass}Di" for mass in PALLADIUM], [""] * 6)[0]
SHARES = {
    "even": np.ones(20),
    "unequal": np.geomspace(1, 1000, 20),
    "two, and two channels unused": np.arange(20) < 2,
}


def assert_meets_targets(found, truth):
    assert np.mean((found == truth)[found >= 0]) > 0.99
    assert np.mean(found[truth < 0] < 0) > 0.9
    assert np.mean((found == truth)[truth >= 0]) > 0.95
    assert set(found) <= set(truth)


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
def test_cells_get_their_sample_and_mixed_doublets_none(shares):
    columns, truth = pool_of(shares, 30_000, share=0)
    values = np.column_stack(list(columns.values())[-6:]).astype(np.float32)
    assert_meets_targets(debarcode(values, CHANNELS, KEY).codes, truth)


@pytest.mark.parametrize("shares", SHARES.values(), ids=SHARES)
def test_pools_of_real_events(real_data, shares):
    source = open_source(real_data / "cytof_barcodes/fcs/barcoded.fcs")
    assert read_key(real_data / "cytof_barcodes/barcode_key.csv") == KEY
    counts, rng = source.read(0, source.n_events)[:, 2:8], np.random.default_rng(0)
    cells = counts[((counts > 300).sum(1) == 3) & ((counts < 100).sum(1) == 3)]
    codes = ((cells > 300)[:, None] == CODES).all(2).argmax(1)
    single, one, other = rng.choice(len(cells), (3, 20_000), p=shares[codes] / shares[codes].sum())
    doublets = (cells[one] + cells[other])[codes[one] != codes[other]][:4000]
    found = debarcode(np.concatenate([cells[single], doublets]), CHANNELS, KEY).codes
    assert_meets_targets(found, np.r_[codes[single], np.full(len(doublets), -1)])


@pytest.mark.parametrize("table", [np.eye(6, dtype=bool), list(product([False, True], repeat=3))])
def test_keys_with_one_metal_each_and_with_every_combination(table):
    table, rng = np.array(table), np.random.default_rng(0)
    truth = rng.integers(len(table), size=5000)
    key = Key(PALLADIUM[: table.shape[1]], {str(n): tuple(code) for n, code in enumerate(table)})
    found = debarcode(barcodes_of(truth, rng, table).astype(np.float32), CHANNELS, key).codes
    assert np.mean(found == truth) > 0.95 and np.mean((found == truth)[found >= 0]) > 0.999


@pytest.mark.parametrize(
    "text",
    [
        "Mass ->,102,104,105\rA,1,1,0\rB,0,1,1",
        '"","X102","X104","X105"\n"A",1,1,0\n"B",0,1,1\n',
        '"102" \t"104"\t"105"\n"A"\t1\t1\t0\n"B"\t0\t1\t1\n',
        "Key of run 102\n\n;Sample;Pd102Di;104Pd;(Pd105)Di;Note\n1;A;x;x;;\n;;;;;\n2;B;;X;x;late\n",
        "name,102,104,105\nA,TRUE,TRUE,FALSE\nB,0.0,1.0,1.0\nTotal,1,2,1\n",
    ],
)
def test_a_key_as_people_save_it(tmp_path, text):
    (tmp_path / "key.csv").write_text(text)
    assert read_key(tmp_path / "key.csv") == ([102, 104, 105], {"A": (1, 1, 0), "B": (0, 1, 1)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a barcode key"),
        (",A,B\n102,1,0\n104,0,1\n", "not a barcode key"),
        ("102,104\n1,0\n0,1\n", "names no samples"),
        (",102,104\nA,1,0\nB,1,0\n", "'A' and 'B' have the same barcode"),
        (",102,104\nA,1,0\nA,0,1\n", "a name of its own"),
        (",102,104,1O5\nA,1,0,1\nB,0,1,0\n", "'1O5' is not a mass"),
        (",102,104\nA,1,0\nB,0,2\n", "'B' has '2'"),
    ],
)
def test_a_faulty_key_is_refused(tmp_path, text, message):
    (tmp_path / "key.csv").write_text(text)
    with pytest.raises(WorkflowError, match=message):
        read_key(tmp_path / "key.csv")


def read(folder, sheet):
    (folder / "samples.csv").write_text(sheet)
    key = write_key(folder / "key.csv")
    return cw.io.read_cohort(folder / "samples.csv", barcodes=key, cleaning={"automatic": False})


def test_two_pools_become_the_sheets_samples_and_are_each_read_once(tmp_path, monkeypatch):
    pools = {name: pool_of(np.arange(20) < 3, seed=seed) for seed, name in enumerate("xy")}
    for name, (columns, truth) in pools.items():
        float_file(tmp_path / f"{name}.fcs", columns)
        (tmp_path / f"{name}.csv").write_text("label\n" + "".join(f"code{n}\n" for n in truth))
    float_file(tmp_path / "alone.fcs", run_of(seed=5)[0])
    calls = []
    monkeypatch.setattr(sample, "debarcode", lambda *given: calls.append(1) or debarcode(*given))
    rows = [f"{code}{x},{x}.fcs,{code},{x}.csv" for code in ("a1", "A2", "D5") for x in "xy"]
    adata = read(tmp_path, "\n".join(["sample,file,Barcode,labels", *rows, "alone,alone.fcs,,"]))
    assert len(calls) == 2 and not {"CD102", "CD110"} & set(adata.var_names)
    assert adata.obs["sample"].value_counts()["alone"] == 6000
    for (number, code), (name, (columns, truth)) in product(enumerate(["a1", "A2"]), pools.items()):
        own = adata[adata.obs["sample"] == code + name]
        events = own.obs["event"].to_numpy()
        assert np.mean(truth[events] == number) > 0.99 and len(own) > 0.95 * np.sum(truth == number)
        assert list(own.obs["label"]) == [f"code{n}" for n in truth[events]]
        ratio = np.sinh(own[:, "CD3"].X[:, 0]) * 5 / columns["Pr141Di:CD3"][events]
        np.testing.assert_allclose(ratio, 2500 / 1500, rtol=0.03)


@pytest.mark.parametrize("kind", BEADS)
def test_a_bead_that_came_with_a_cell_leaves_its_sample(tmp_path, kind):
    columns, truth = pool_of(np.arange(20) < 2, doublets=0, kind=kind)
    for name in columns:
        columns[name][:500] += 1500 * (name.split(":")[0] in BEADS[kind]) * (truth[:500] >= 0)
    request = Request(
        file=float_file(tmp_path / "x.fcs", columns),
        barcodes=write_key(tmp_path / "key.csv"),
        barcode="A1",
        cleaning={"automatic": False, "beads": True},
    )
    kept = sample.ingest_sample(request)[0].event
    assert kept.min() >= 500 and len(kept) > 0.95 * np.sum(truth[500:] == 0)


def test_a_population_and_a_gate_select_among_the_samples_events(tmp_path):
    columns, truth = pool_of(np.arange(20) < 3, doublets=0, share=0)
    request = Request(
        file=float_file(tmp_path / "x.fcs", columns),
        barcodes=write_key(tmp_path / "key.csv"),
        barcode="A2",
        cleaning={"automatic": False, "gates": [{"channel": "CD3", "min": 50}]},
    )
    events, _ = sample.ingest_sample(request, population=np.arange(1000, 2000))
    wanted = np.flatnonzero((truth == 1) & (columns["Pr141Di:CD3"] >= 50))
    wanted = wanted[(wanted >= 1000) & (wanted < 2000)]
    assert set(events.event) <= set(wanted) and len(events.event) > 0.95 * len(wanted)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("sample,file\npool,x.fcs", "'pool' is not in the barcode key"),
        ("sample,file,barcode\na,x.fcs,A1\nb,x.fcs,a1", "'a', 'b' are the same file twice"),
        ("sample,file\nA1,plain.fcs", "the mass '102'.*which the file lacks"),
        ("sample,file\nA1,unstained.fcs", "0% of the events carry a barcode"),
    ],
)
def test_a_sheet_that_does_not_fit_the_key_is_refused(tmp_path, sheet, message):
    columns = pool_of(np.ones(20), 1000)[0]
    float_file(tmp_path / "x.fcs", columns)
    float_file(tmp_path / "plain.fcs", run_of(1000)[0])
    float_file(tmp_path / "unstained.fcs", {name: own % 3 for name, own in columns.items()})
    with pytest.raises(WorkflowError, match=message):
        read(tmp_path, sheet)


def test_init_drafts_a_row_for_each_sample_that_a_pool_holds(tmp_path):
    (tmp_path / "fcs").mkdir()
    float_file(tmp_path / "fcs/pool.fcs", pool_of(np.arange(20) < 3)[0])
    float_file(tmp_path / "fcs/alone.fcs", run_of(seed=1)[0])
    config, sheet, markers = draft_analysis(
        tmp_path, tmp_path / "fcs", barcodes=Path(write_key(tmp_path / "key.csv"))
    )
    assert yaml.safe_load(config.read_text())["barcodes"] == "key.csv"
    adata = cw.io.read_cohort(
        sheet, markers=markers, barcodes=tmp_path / "key.csv", cleaning={"automatic": False}
    )
    assert set(adata.obs["sample"]) == {"A1", "A2", "A3", "alone"} and adata.n_vars == 13


def test_the_report_counts_each_barcode_and_names_absent_and_unlisted_samples(tmp_path):
    columns, truth = pool_of(np.arange(20) < 3, drift=lambda t: 1 - 0.3 * t)
    float_file(tmp_path / "x.fcs", columns)
    adata = read(tmp_path, "sample,file\nA1,x.fcs\nA2,x.fcs\nD5,x.fcs")
    bars, _ = cw.pl.barcodes(adata)
    drawn = [bar.get_width() for bar in bars.patches]
    np.testing.assert_allclose(drawn, np.bincount(truth[truth >= 0], minlength=20), rtol=0.03)
    before, after = (axes.collections[0].get_segments() for axes in cw.pl.beads(adata))
    assert len(before) == 1 and np.ptp(before[0][:, 1]) > 0.15
    np.testing.assert_allclose(after[0][:, 1], 1, atol=0.06)
    with Section(tmp_path / "section", "") as section:
        describe_barcodes(section, RECORDS.validate_json(adata.uns["ingest"]))
    absent, unlisted = section.contents.cautions
    assert "barcode of 'D5'" in absent and "x.fcs has cells of 'A3'," in unlisted
