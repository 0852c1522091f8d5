import anndata
import flowio
import numpy as np
import pandas as pd
import pytest

from cytovi_workflow import read_fcs
from cytovi_workflow.analyses.export import NUMBERED
from cytovi_workflow.config.ingest import Export
from cytovi_workflow.formats.fcs import write
from cytovi_workflow.formats.store import read_events
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.roles import recognise_all
from cytovi_workflow.pipeline.steps import export, ingest
from instruments import float_file, flow_events


@pytest.mark.parametrize("is_large", [False, True])
def test_another_reader_returns_what_was_written(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(write, "LARGEST_HEADER_OFFSET", 100)
    values = np.random.default_rng(0).normal([-500, 0, 1e6], 100, (50, 3)).astype(np.float32)
    path = tmp_path / "a.fcs"
    write.write_fcs(path, np.array_split(values, 3), ["A", "B/1", "C"], ["F4/80", "", "TCRδ"])
    theirs = flowio.FlowData(path, ignore_offset_discrepancy=is_large)
    assert (theirs.version, theirs.pns_labels) == ("3.1", ["F4/80", "", "TCRδ"])
    assert (theirs.header["data_stop"] == 0) == is_large
    np.testing.assert_array_equal(theirs.as_array(), values)
    np.testing.assert_array_equal(read_fcs(path).X, values)
    assert (np.array(theirs.pnr_values) > values.max(0)).all()


def test_results_return_to_the_instruments_scale(tmp_path):
    private = {"$OP": "operator", "PATIENT ID": "patient", "SPILL": "1,FL1-A,1", "$TIMESTEP": 0.01}
    columns = {"a": flow_events(300, 0, ["CD3", "CD4"]), "b": flow_events(300, 1, ["CD3", "CD8"])}
    columns["a"]["FL1-A:CD3"][5] = np.nan
    for name, labels in {"a": ["T", "NK"], "b": ["T", "B"]}.items():
        file = float_file(tmp_path / f"{name}.fcs", columns[name], private)
        request = Request(file=file, rows=[{"channel": "CD8", "cofactor": "150"}])
        ingest.ingest_file([ingest.Task(request=request, store=tmp_path / f"{name}.h5")])
        events = read_events(tmp_path / f"{name}.h5")
        obs = {
            "event": events.event,
            "cluster": pd.Categorical((events.event % 11).astype(str)),
            "predicted_label": pd.Categorical(np.array(labels)[events.event % 2]),
        }
        corrected = np.column_stack([events.values, np.full(len(events.event), -1, np.float32)])
        anndata.AnnData(
            obs=pd.DataFrame(obs).rename(index=str),
            var=pd.DataFrame(index=["CD3", "CD4", "CD8"]),
            layers={"corrected": corrected, "imputed": corrected / 2},
            obsm={"X_umap": -events.values},
        ).write_h5ad(tmp_path / f"{name}.h5ad")

    def both(suffix):
        return [tmp_path / f"{name}.{suffix}" for name in "ab"]

    (names := tmp_path / "names.tsv").write_text("cluster\tcluster_name\n0\tT, CD4+\n")
    sources = [(path, 1) for path in both("fcs")]
    export.run(both("h5ad"), both("h5"), names, [], sources, Export(), tmp_path / "export")

    file = flowio.FlowData(tmp_path / "export/a.fcs")
    table = pd.DataFrame(file.as_array(), columns=file.pnn_labels)
    event = table["event"].astype(int)
    assert event.tolist() == [n for n in range(300) if n != 5]
    for channel, source in {"CD3": "FL1-A:CD3", "CD4": "FL2-A:CD4", "FSC-A": "FSC-A"}.items():
        np.testing.assert_allclose(table[channel], columns["a"][source][event], 1e-5)
    np.testing.assert_allclose(table["CD8_imputed"], -150 * np.sinh(1), 1e-6)
    np.testing.assert_allclose(table["UMAP1"], -np.arcsinh(table["CD3"] / 500), 1e-4)
    assert (table["cluster"] == event % 11).all()
    assert (table["label"] == np.where(event % 2, 2, 3)).all()
    codes = pd.read_csv(tmp_path / "export/codes.tsv", sep="\t").query("channel == 'label'")
    assert dict(zip(codes["value"], codes["name"], strict=True)) == {1: "B", 2: "NK", 3: "T"}
    assert not {"op", "patient id", "spill", "spillover"} & set(file.text)
    np.testing.assert_allclose(table["Time"], columns["a"]["Time"][event] * 0.01, 1e-5)
    assert file.text["timestep"] == "1"

    other = flowio.FlowData(tmp_path / "export/b.fcs")
    assert file.pnr_values == other.pnr_values
    top = np.maximum(file.as_array().max(0), other.as_array().max(0)).clip(0)
    assert ((top < file.pnr_values) & (file.pnr_values <= top + 2)).all()

    settings = Export(layer="imputed", scatter_and_time=False)
    export.run(both("h5ad"), both("h5"), names, [], sources, settings, tmp_path / "bare")
    bare = read_fcs(tmp_path / "bare/a.fcs").to_df()
    assert not {"FSC-A", "Time"} & set(bare)
    np.testing.assert_allclose(bare["CD8_imputed"], -150 * np.sinh(0.5), 1e-6)


def test_an_export_read_back_has_only_its_antibodies_as_markers():
    numbers = [*NUMBERED, "cell_type_confidence", "label_confidence", "UMAP1", "event_millions"]
    found = recognise_all(("FITC-A", "PE-A", *numbers), ("CD3", "Lineage", *numbers))
    assert [one.name for one in found if one.role == "marker"] == ["CD3", "Lineage"]
