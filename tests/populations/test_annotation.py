import pandas as pd
import pytest

from cytovi_workflow.config.analyses import Trajectory
from cytovi_workflow.config.differential import Expression
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations import annotation
from cytovi_workflow.populations.catalogue import clustering_id, read_catalogue, write_catalogue
from cytovi_workflow.populations.reading import with_checked_clusters

CATALOGUE = (
    pd.DataFrame(
        [
            ["0", "Naive, CD38+", "Naive", "T", "CL:1", "CD38+", 50],
            ["1", "Naive, CD38-", "Naive", "T", "CL:1", "CD38-", 20],
            ["2", "B", "B", "B", "CL:2", "", 10],
            ["3", "unassigned, CD5+", "unassigned", "unassigned", "", "CD5+", 20],
        ],
        columns=[
            "cluster",
            "cluster_name",
            "cell_type",
            "lineage",
            "ontology",
            "markers",
            "percent",
        ],
    )
    .set_index("cluster")
    .assign(clustering="id-1")
)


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
    assert clustering_id(obs) == clustering_id(obs[::-1])
    assert clustering_id(obs) != clustering_id(obs.assign(cluster=list("101")))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("7,T", "'7' is not a cluster"), ("0,T\n0,B", "both 'T' and 'B'"), ("0,", "names no cluster")],
)
def test_a_bad_names_table_says_why(sheet, rows, cause):
    with pytest.raises(WorkflowError, match=cause):
        names(sheet(f"cluster,name\n{rows}\n"))


def test_given_names_win_and_the_levels_still_nest():
    table = annotation.renamed(CATALOGUE, {"1": "Mixed", "2": "Mixed", "3": "Tumour"})
    assert table["cell_type"].to_dict() == {"0": "Naive", "1": "Mixed", "2": "Mixed", "3": "Tumour"}
    assert table["lineage"].to_dict() == {"0": "T", "1": "T", "2": "T", "3": "Tumour"}
    assert table["ontology"].to_dict() == {"0": "CL:1", "1": "", "2": "", "3": ""}
    assert table["cluster_name"].is_unique
    assert table.loc[["0", "3"], "cluster_name"].tolist() == ["Naive, CD38+", "Tumour"]


def test_a_name_that_a_type_already_has_joins_it():
    table = annotation.renamed(CATALOGUE, {"3": "naive"})
    assert table.loc["3", ["cell_type", "lineage", "ontology"]].tolist() == ["Naive", "T", "CL:1"]


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        (Trajectory(column="cluster", start=[0], ends=["b"]), ["start", "ends"]),
        (Expression(column="condition", test=[1], within={"cluster": [0, "B"]}), ["test"]),
    ],
)
def test_cluster_numbers_in_a_config_hold_for_one_clustering_only(tmp_path, settings, fields):
    checked = with_checked_clusters(settings, "key", fields, CATALOGUE, tmp_path)
    numbers = checked.within["cluster"] if fields == ["test"] else checked.start + checked.ends
    assert numbers == ["0", "2"]
    with pytest.raises(WorkflowError, match="gives cluster 0, but"):
        with_checked_clusters(settings, "key", fields, CATALOGUE.assign(clustering="x"), tmp_path)


def test_names_survive_their_table(tmp_path):
    table = CATALOGUE.assign(cell_type=["=1+1", "NA", "+ve", "007"])
    write_catalogue(table, tmp_path / "t.tsv")
    pd.testing.assert_frame_equal(read_catalogue(tmp_path / "t.tsv"), table)


def test_cell_types_of_format_1_are_their_own_lineages(sheet):
    table = read_catalogue(sheet("cluster,cell_type,source\n0,T,names\n1,cluster 1,none\n"))
    assert table["lineage"].to_dict() == {"0": "T", "1": "cluster 1"}
