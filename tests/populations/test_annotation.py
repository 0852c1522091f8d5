import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations import annotation
from cytovi_workflow.sheets.tables import write_table

MARKERS = ["CD45", "CD3", "CD4", "CD19", "HLA-DR", "Granzyme B"]


@pytest.fixture
def sheet(tmp_path):
    def write(text):
        (tmp_path / "sheet.csv").write_text(text)
        return tmp_path / "sheet.csv"

    return write


def names(path, clustering="id-1"):
    return annotation.read_names(path, ["0", "1", "2"], clustering, path.parent / "seen")


def test_equal_names_merge_and_blank_ones_name_nothing(sheet):
    path = sheet("My names\n\nCluster;Name\n0;T cells\n1.0;t  cells\n2;\n")
    assert names(path) == {"0": "T cells", "1": "T cells"}


@pytest.mark.parametrize("text", ["cluster,name,clustering\n0,T,id-1\n", "cluster,name\n0,T\n"])
def test_names_are_never_applied_to_another_clustering(sheet, text):
    assert names(sheet(text)) == names(sheet(text)) == {"0": "T"}
    with pytest.raises(WorkflowError, match="another clustering"):
        names(sheet(text), "id-2")


def test_the_clustering_id_follows_the_cells_and_not_their_order():
    obs = pd.DataFrame({"sample": list("aab"), "event": [0, 1, 0], "cluster": list("011")})
    assert annotation.clustering_id(obs) == annotation.clustering_id(obs[::-1])
    assert annotation.clustering_id(obs) != annotation.clustering_id(
        obs.assign(cluster=list("101"))
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("7,T", "'7' is not a cluster"), ("0,T\n0,B", "both 'T' and 'B'"), ("0,", "names no cluster")],
)
def test_a_bad_names_table_says_why(sheet, rows, cause):
    with pytest.raises(WorkflowError, match=cause):
        names(sheet(f"cluster,name\n{rows}\n"))


@pytest.mark.parametrize(
    "text", ["CD3, hladr", "CD3 HLA-DR", "CD3+/HLA-DR+", "cd3;HLA DR", "CD3+HLA-DR+"]
)
def test_marker_lists_are_read_as_people_type_them(text):
    assert annotation.find_markers(text, MARKERS, "") == ["CD3", "HLA-DR"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("T,CD5,", "'CD5' is not a marker"),
        ("T,CD3,CD3", "positive and negative"),
        ("T,,", "at least one marker"),
        ("T,CD3+ CD19-,", "sign of 'CD19-'"),
    ],
)
def test_a_bad_marker_table_says_why(sheet, row, cause):
    with pytest.raises(WorkflowError, match=cause):
        annotation.read_rules(sheet(f"cell_type,positive,negative\n{row}\n"), MARKERS)


def test_marker_rules_name_the_clusters_that_meet_them(sheet):
    positive = np.array(
        [[1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0], [1, 0, 0, 1, 1, 0], [1, 0, 0, 0, 1, 0]]
    )
    codes = np.repeat(np.arange(4), [3000, 1000, 15, 500])
    values = pd.DataFrame(
        np.random.default_rng(0).normal(3 * positive[codes], 0.4), columns=MARKERS
    )
    table = "Cell type,Positive,Negative\nT,CD45 CD3,\nCD4 T,CD45 CD3 CD4,Granzyme B\nB,CD19,CD3\n"
    rules = annotation.read_rules(sheet(table), MARKERS)
    found, _ = annotation.apply_rules(values, codes.astype(str), rules, {})
    assert found == {"0": "CD4 T", "1": "T", "2": "B"}
    found, _ = annotation.apply_rules(values, codes.astype(str), rules, {"cd4": 5})
    assert found["0"] == "T"


def test_a_dim_marker_with_wide_positive_clusters_is_still_split():
    medians = pd.Series([1.6, 2.1, 0, 0.4, 0, 0, 1.5, 0.8])
    spreads = pd.Series([1, 1, 0.2, 0.7, 0.3, 0.2, 1, 0.9])
    assert 0.8 < annotation.threshold(medians, spreads) < 1.5


def test_cell_types_survive_their_table(tmp_path):
    types = {"0": "=1+1", "1": "NA", "2": "+ve", "3": "007"}
    write_table(pd.DataFrame(types.items(), columns=["cluster", "cell_type"]), tmp_path / "t.tsv")
    assert annotation.read_cell_types(tmp_path / "t.tsv") == types
