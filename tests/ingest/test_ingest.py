import hashlib
import json
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from flowutils.transforms import logicle
from scipy import sparse

from cytovi_workflow import read_fcs
from cytovi_workflow.config.ingest import Biexponential
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.store import read_header
from cytovi_workflow.ingest import transforms
from cytovi_workflow.ingest.planning.cofactors import fit_marker, marker_cofactor
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import IngestSettings, MarkerRow, Request
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.pipeline.steps import ingest
from cytovi_workflow.sheets.samples import Sample, read_samples
from instruments import float_file, flow_events

RAW = np.array([-2e4, -300, -1, 0, 0.5, 70, 4000, 262143, 3e6], np.float32)
LOGICLE = {"method": "logicle", "t": 262144, "w": 0.8, "m": 4.5, "a": 0.2}
COUNTS = np.random.default_rng(0).poisson([3, 400], (30, 2)).astype(np.float32)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (
            {"method": "arcsinh", "cofactor": 150},
            np.log(RAW / 150.0 + np.hypot(RAW.astype(float) / 150, 1)),
        ),
        (LOGICLE, logicle(RAW.astype(float)[:, None], [0], 262144, 4.5, 0.8, 0.2)[:, 0]),
        ({"method": "log1p"}, np.sign(RAW) * np.log(1 + np.abs(RAW))),
        ({"method": "none"}, RAW),
    ],
)
def test_transforms_and_their_inverses(transform, expected):
    shown = transforms.apply(RAW, transform)
    np.testing.assert_allclose(shown, expected, 1e-3, 1e-6)
    np.testing.assert_allclose(transforms.invert(shown, transform), RAW, 1e-5, 1e-3)


@pytest.mark.parametrize("given", [{}, {"width": -200, "negative": 0.5, "positive": 4.8}])
def test_biexponential_is_flowjos_and_goes_on_past_its_ends(tmp_path, given):
    import flowkit

    transform = {"method": "biexponential"} | Biexponential(**given).model_dump()
    inside = np.array([-80, -1, 0, 0.5, 70, 4000, 250_000.0])
    flowjo = flowkit.transforms.WSPBiexTransform(**Biexponential(**given).model_dump())
    expected = flowjo.apply(inside) / 4096
    np.testing.assert_allclose(transforms.apply(inside, transform), expected, atol=1e-5)
    shown = transforms.apply(RAW, transform)
    np.testing.assert_allclose(transforms.invert(shown, transform), RAW, 1e-4, 1e-2)
    settings = {"method": "biexponential", "biexponential": given}
    request = Request(file=float_file(tmp_path / "a.fcs", flow_events(200)), transform=settings)
    assert ingest_sample(request)[0].header.transforms == [transform] * 3


@pytest.mark.parametrize("cofactor", [5, 50, 500, 5000])
def test_the_cofactor_estimate_finds_the_one_that_evens_the_peaks(cofactor):
    rng = np.random.default_rng(0)
    raw = cofactor * np.sinh(rng.normal(4 * (rng.random(20_000) < 0.3), 0.5))
    assert marker_cofactor([[fit_marker(raw)]], 500) == cofactor


def test_values_labels_and_events_stay_aligned(tmp_path):
    columns = flow_events(40_000)
    columns["FL3-A:CD8"][::7] = np.nan
    file = float_file(tmp_path / "a.fcs", columns)
    labels = np.where(columns["FL1-A:CD3"] > 3000, "T", "")
    (tmp_path / "l.csv").write_text("\n".join(["label", *labels, ""]))
    rows = [{"channel": "CD4", "cofactor": "150"}, {"channel": "FSC-A", "role": "marker"}]
    request = Request(file=file, labels=str(tmp_path / "l.csv"), rows=rows)
    events, _ = ingest_sample(request, population=np.arange(10, 39_000))
    area, _, cd3, cd4, cd8 = list(columns.values())[1:]
    expected = np.column_stack([area, *map(np.arcsinh, [cd3 / 500, cd4 / 150, cd8 / 500])])
    assert events.header.markers == ["FSC-A", "CD3", "CD4", "CD8"]
    assert events.event[0] == 10 and events.event[-1] == 38_999 and (events.event % 7).all()
    np.testing.assert_allclose(events.values, expected[events.event], 1e-5)
    np.testing.assert_array_equal(events.label_codes == 0, labels[events.event] == "T")
    ingest.ingest_file([ingest.Task(request=request, store=tmp_path / "a.h5")])
    digest = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    assert read_header(tmp_path / "a.h5").sha256 == digest
    assert ingest_sample(request, population=np.array([], int))[0].values.shape == (0, 4)


def test_a_request_holds_only_what_concerns_its_sample(tmp_path):
    file = float_file(tmp_path / "a.fcs", flow_events(200))
    rows = [
        MarkerRow(channel="CD8", marker="{target}"),
        MarkerRow(channel="CD4", role="unusable", batch="B"),
    ]

    def request(batch, rows=rows, **more):
        metadata = {"target": "Ly-49c/F"} | more
        sample = Sample(name="a", key="a", stem="a", file=file, batch=batch, metadata=metadata)
        return IngestSettings(rows=rows).request(sample)

    assert request("A") == request("C", rows[:1], age="40")
    assert ingest_sample(request("A"))[0].header.markers == ["CD3", "CD4", "Ly-49c/F"]
    assert ingest_sample(request("B"))[0].header.markers == ["CD3", "Ly-49c/F"]


def test_raw_values_left_untransformed_get_a_caution(tmp_path):
    file = float_file(tmp_path / "a.fcs", flow_events(200))
    _, record = ingest_sample(Request(file=file, transform={"method": "None"}))
    assert record.notes == ["The transform is `none`, but the values look raw."]


def test_a_references_transforms_replace_defaults_within_a_technology(tmp_path):
    stored = {"cd3": LOGICLE, "CD4": {"method": "arcsinh", "cofactor": 5, "technology": "cytof"}}
    (tmp_path / "t.json").write_text(json.dumps(stored))
    file = float_file(tmp_path / "a.fcs", flow_events(200))
    events, _ = ingest_sample(Request(file=file, reference_transforms=str(tmp_path / "t.json")))
    assert events.header.transforms == [LOGICLE, *[{"method": "arcsinh", "cofactor": 500}] * 2]


@pytest.mark.parametrize("form", ["csv", "european csv", "utf-16", "h5ad"])
def test_other_formats_give_what_the_fcs_file_gives(tmp_path, form):
    file = float_file(tmp_path / "a.fcs", flow_events(5000))
    cells, other = read_fcs(file), tmp_path / ("b.h5ad" if form == "h5ad" else "b.CSV")
    table = pd.DataFrame(cells.X, columns=cells.var["channel"] + " :: " + cells.var["marker"])
    if form == "h5ad":
        cells.write_h5ad(other)
    elif form == "csv":
        table.assign(gate="live").to_csv(other)
    else:
        text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
        other.write_bytes(
            f"Tube é\r\n\r\n{text};;\r\n".encode(form.replace("european csv", "cp1252"))
        )
    ours, theirs = (ingest_sample(Request(file=str(path)))[0] for path in (file, other))
    assert theirs.header.markers == ours.header.markers
    np.testing.assert_allclose(theirs.values, ours.values, 1e-5)


def test_a_csv_with_a_broken_number_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("CD3,CD4\n1,2\n3,#DIV/0!\n5,6\n")
    with pytest.raises(WorkflowError, match="#DIV/0!"):
        ingest_sample(Request(file=str(tmp_path / "a.csv")))


@pytest.mark.parametrize("form", ["obsm", "features", "h5mu", "10x"])
def test_only_the_proteins_of_cite_seq_are_read(tmp_path, form):
    path, names = tmp_path / "a.h5", ["CD3_TotalSeqB", "CD4_TotalSeqB"]
    matrix = sparse.csr_matrix(np.column_stack([np.ones(30), COUNTS]))
    kinds = ["Gene Expression", "Antibody Capture", "Antibody Capture"]
    cells = anndata.AnnData(matrix, var=pd.DataFrame({"feature_types": kinds}, ["CD4", *names]))
    genes = cells[:, :1].copy()
    genes.obsm["protein_expression"] = pd.DataFrame(COUNTS, genes.obs_names, names)
    with h5py.File(path, "w") as file:
        if form == "10x":
            arrays = {part: getattr(matrix, part) for part in ("data", "indices", "indptr")}
            arrays |= {"shape": [3, 30], "barcodes": list(cells.obs_names)}
            arrays |= {"features/name": list(cells.var_names), "features/feature_type": kinds}
            file.update({f"matrix/{name}": array for name, array in arrays.items()})
        elif form == "h5mu":
            proteins = anndata.AnnData(COUNTS, var=pd.DataFrame(index=names))
            anndata.io.write_elem(file, "mod", {"rna": genes, "prot": proteins})
    if form in ("obsm", "features"):
        (genes if form == "obsm" else cells).write_h5ad(path)
    events, _ = ingest_sample(Request(file=str(path)))
    assert (events.header.markers, events.header.technology) == (["CD3", "CD4"], "citeseq")
    np.testing.assert_allclose(events.values, np.arcsinh(COUNTS / 5), 1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("deepcytof_multicenter", {("cytof", 5)}),
        ("metacyto_panels", {("cytof", 5), ("flow", 500)}),
        ("cytodx_aml", {("flow", 1.5)}),
        ("infinityflow_lung", {("flow", 500)}),
    ],
)
def test_defaults_agree_across_an_instruments_files(real_data, name, expected):
    samples = read_samples(real_data / name / "samples.tsv")
    plans = plan_cohort(IngestSettings().requests(samples)).samples.values()
    assert {(plan.technology, plan.default_cofactor) for plan in plans} == expected
    used = {
        (plan.technology, c.name, c.transform["cofactor"]) for plan in plans for c in plan.markers
    }
    assert len(used) == len({(technology, name) for technology, name, _ in used})
