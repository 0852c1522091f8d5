import re

import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.definitions import BUILT_IN, built_in_for, read_definitions
from cytovi_workflow.populations.marker_classes import marker_classes
from cytovi_workflow.sheets.reading import read_sheet

MARKERS = ["CD45", "CD3", "CD4", "CD19", "HLA-DR", "Granzyme B", "CD45RO"]


@pytest.fixture
def defined(tmp_path):
    def read(rows, header="cell_type;positive;negative;parent"):
        (tmp_path / "types.csv").write_text(f"{header}\n{rows}\n")
        return read_definitions(tmp_path / "types.csv", MARKERS)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "CD3, hladr",
        "CD3 HLA-DR",
        "CD3+/HLA-DR+",
        "cd3|HLA DR",
        "CD3+HLA-DR+",
        "TCRab OR CD3e, (HLA-DR), (CD14)",
    ],
)
def test_marker_lists_are_read_as_people_type_them(defined, text):
    (found,) = defined(f"T;{text};").types
    assert found.rows == [[("CD3", "positive", True), ("HLA-DR", "positive", True)]]


def test_levels_stand_ins_and_signs(defined):
    (found,) = defined("T;CD4hi, CD45 dim, CD45RA or not CD45RO;CD19-, Granzyme B high").types
    assert found.rows[0] == [
        ("CD4", "high", True),
        ("CD45", "dim", True),
        ("CD45RO", "positive", False),
        ("CD19", "positive", False),
        ("Granzyme B", "high", False),
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("T;CD999;", "'CD999' is not a marker"),
        ("T;CD3;CD3", "positive and negative"),
        ("T;;", "at least one marker"),
        ("T;CD3+ CD19-;", "sign of 'CD19-'"),
        ("T;CD3;;Lymphocytes", "'Lymphocytes' is not a cell type"),
        ("T;CD3;;H\nH;CD4;;T", "go round in a circle"),
        ("B;CD19;\nT;CD3;\nt;CD4;;B", "different parents"),
        ("Unassigned;CD3;", "cells that fit no type"),
        ("", "lists no cell types"),
    ],
)
def test_a_bad_table_says_why(defined, rows, cause):
    with pytest.raises(WorkflowError, match=cause):
        defined(rows)


def test_a_table_goes_only_as_deep_as_the_panel(defined):
    found = defined("T;CD3;\nCD8 T;CD8;;T\nNaive;CD45;;CD8 T\nAny;(CD25);;T\nHelper;CD4;;Any")
    assert {one.name: one.parent for one in found.types} == {"T": "", "Helper": "T"}
    assert found.lacking == {"CD8 T": ["CD8"]}


def test_in_a_flat_table_a_more_detailed_type_lies_within_the_wider(defined):
    found = defined("CD4 T;CD3 CD4;Granzyme B\nT;CD3;CD19\nB;CD19 HLA-DR;CD3")
    assert [(one.name, one.parent, one.lineage) for one in found.types] == [
        ("T", "", "T"),
        ("CD4 T", "T", "T"),
        ("B", "", "B"),
    ]


@pytest.mark.parametrize(
    ("panel", "table"),
    [
        ("CD3 CD4 CD8 CD19", "human"),
        ("CD3 CD14 HLA-DR CD11b", "human"),
        ("CD3e CD8a NK1.1 TCRb CD19", "mouse"),
        ("Ly-6C I-A/I-E F4/80 CD11b CD14", "mouse"),
    ],
)
def test_the_species_is_told_from_the_panel(panel, table):
    assert built_in_for(panel.split()) == table


@pytest.mark.parametrize("table", BUILT_IN)
def test_a_full_panel_reaches_every_built_in_type_and_each_has_an_ontology_id(table):
    rows = read_sheet(BUILT_IN[table], ["cell_type"])
    words = re.findall(
        r"[\w./-]+", " ".join(f"{row['positive']} {row['negative']}" for row in rows)
    )
    found = read_definitions(table, sorted(set(words) - {"or", "not", "high", "dim"}))
    assert {one.name for one in found.types} == {row["cell_type"] for row in rows}
    assert all(re.fullmatch(r"CL:\d{7}", one.ontology) for one in found.types)


def test_signalling_cytokines_and_proliferation_are_state_unless_the_sheet_says_otherwise():
    state = [
        "pSTAT5",
        "p-ERK1/2",
        "pp38",
        "STAT3",
        "S6",
        "IL-17A",
        "IFN-g",
        "TNF-a",
        "GM-CSF",
        "Ki-67",
        "IdU",
        "cCasp3",
        "CyclinB1",
    ]
    kind = [
        "CD3",
        "PD-1",
        "PD-L1",
        "pDCA-1",
        "perforin",
        "IL-7Ra",
        "IL-2Rb",
        "CXCR5",
        "CCR7",
        "FoxP3",
        "T-bet",
        "IgD",
        "IFNgR1",
    ]
    assert marker_classes(state + kind, {}) == ["state"] * len(state) + ["type"] * len(kind)
    assert marker_classes(["Ki-67", "CD69"], {"ki67": "type", "CD69": "state"}) == ["type", "state"]
