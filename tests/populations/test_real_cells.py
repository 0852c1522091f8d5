"""The built-in definitions on public data, whose gates are the work of each study's authors."""

import numpy as np
import pandas as pd
import pytest
from cell_types import authors_table, gated, hungarian, macro, write_definitions

import cytovi_workflow as cw
from cytovi_workflow.core.markers import marker_name
from cytovi_workflow.populations.definitions import BUILT_IN


def cells_of(folder, transformed, events=12_000, batch=None):
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t")
    sheet = sheet[sheet["batch"] == batch] if batch else sheet
    parts = [cw.read_fcs(folder / name) for name in sheet["file"]]
    table = pd.concat(
        part.to_df().set_axis(map(marker_name, part.var_names), axis=1) for part in parts
    )
    table = table.loc[:, ~table.columns.duplicated()].reset_index(drop=True)
    table = table.loc[:, ~table.columns.str.contains("Time|length|DNA|SNE|NA-|Dead", case=False)]
    rows = np.random.default_rng(0).permutation(len(table))[:events]
    values = table.iloc[rows].to_numpy("f")
    cells = type(parts[0])(values if transformed else np.arcsinh(values / 5))
    cells.var_names, cells.layers["corrected"] = table.columns, cells.X
    cells.var["backbone"] = True
    if "labels" in sheet:
        gates = pd.concat(pd.read_csv(folder / name)["label"] for name in sheet["labels"])
        cells.obs["gate"] = gates.replace("unlabelled", np.nan).to_numpy()[rows]
    return cells


@pytest.mark.parametrize(
    ("name", "table", "flowsom"), [("liu_pbmc", "human", 0.71), ("samusik_marrow", "mouse", 0.71)]
)
def test_built_in_types_are_closer_to_the_gates_than_flowsom(real_data, name, table, flowsom):
    cells = cells_of(real_data / name, transformed=True)
    assert hungarian(cells.obs["gate"], pd.Series(gated(cells, table)[0])) > flowsom + 0.03


def test_a_type_deleted_from_the_authors_table_gets_no_confident_name(real_data, tmp_path):
    cells, signs = cells_of(real_data / "liu_pbmc", transformed=True), authors_table(real_data)
    found = gated(cells, write_definitions(signs, tmp_path / "all.tsv"))[0]
    assert macro(cells.obs["gate"], pd.Series(found)) > 0.75
    for name in ["late nks", "memory b cells", "cd4- mait/nkt", "classical monocytes"]:
        confidence = gated(cells, write_definitions(signs.drop(name), tmp_path / "fewer.tsv"))[1]
        assert (confidence[cells.obs["gate"] == name] > 0.5).mean() < 0.2


@pytest.mark.parametrize("table", BUILT_IN)
def test_glioblastoma_cells_are_no_blood_cells(real_data, table):
    found = gated(cells_of(real_data / "rapid_gbm", transformed=False), table)[0]
    assert (found == "unassigned").mean() > 0.98


def test_background_cd3_and_cd19_name_no_t_or_b_cells(real_data):
    found = pd.Series(gated(cells_of(real_data / "krieg_pd1", False, 30_000), "human")[0])
    assert not found.str.contains("T cells|B cells|NKT").any()
    assert found.value_counts().index[0] == "Classical monocytes"
