import csv
import io
import re

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.labels import read_labels
from cytovi_workflow.sheets.reading import read_sheet
from cytovi_workflow.sheets.samples import file_name, read_samples

ROWS = [["001", "a b.fcs", "1"], ["NA", "Müller, J.fcs", "2"], ["x/y; $(z) {w}", "c.fcs", "2"]]
EXPECTED = [dict(zip(["sample", "file", "batch"], row, strict=True)) for row in ROWS]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_as_spreadsheets_save_it(tmp_path, separator, encoding):
    text = io.StringIO()
    rows = [["Cohort, 2024"], [], [" Sample", "FILE", "Batch", ""], *ROWS, ["", "", ""]]
    csv.writer(text, delimiter=separator).writerows(rows)
    (tmp_path / "s.txt").write_bytes(text.getvalue().encode(encoding))
    assert read_sheet(tmp_path / "s.txt", ["sample", "file"], ["batch"]) == EXPECTED


def test_a_workbook_with_a_cover_tab_numbers_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    tab = book.create_sheet()
    for row in [["sample", "file", "batch"], *([name, file, int(n)] for name, file, n in ROWS)]:
        tab.append(row)
    tab.merge_cells("C3:C4")
    book.save(tmp_path / "s.xlsx")
    assert read_sheet(tmp_path / "s.xlsx", ["sample", "file"]) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("sample,path\na,b\n", "no column 'file'"),
        ("sample,file,File\na,b,c\n", "'file' twice"),
        ("sample,file\na,b,c\n", "row 2, has more cells"),
        ('sample,file,note\na,1,thawed\nb,2,"\nc,3,"\nd,4,\n', "row 3, has a ditto mark"),
        ('sample\tfile\tx\ty\na\t1\t2\t3\nb\t2\t"\t"\n', "ditto mark under 'x'"),
        ("sample,file,donor\na,1,P1\nb,2,P01\n", "'P01', 'P1'. If they are one donor"),
        ("sample,file,patient,subject\na,1,1,x\nb,2,1,y\n", "group the samples differently"),
        ("sample,file\n", "lists no samples"),
    ],
)
def test_a_bad_sheet_names_the_cause(tmp_path, text, cause):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(WorkflowError, match=cause):
        read_samples(tmp_path / "s.csv")


def test_names_stay_text_and_paths_start_at_the_sheet(tmp_path):
    (tmp_path / "s.csv").write_text("sample,file\n001,fcs\\a.fcs\nNA,/b.fcs\n../a b,c\n")
    first, third, second = read_samples(tmp_path / "s.csv")
    assert (first.stem, first.file) == ("001", str(tmp_path / "fcs/a.fcs"))
    assert (second.stem, second.file) == ("NA", "/b.fcs")
    assert third.name == "../a b" and third.stem.startswith("_._a b")


def test_a_decimal_comma_is_read_unless_it_may_mark_thousands(tmp_path):
    (tmp_path / "s.csv").write_text("sample;file;age;dose\n1,5;a;31,5;1,500\nb;b;40;2\n")
    first, _ = read_samples(tmp_path / "s.csv")
    assert (first.name, first.metadata) == ("1,5", {"age": "31.5", "dose": "1,500"})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aA/_ é{", max_size=3) | st.just("é" * 300), max_size=8))
def test_file_names_are_safe_and_distinct_on_any_file_system(names):
    taken = set()
    found = [file_name(name, r"[^A-Za-z_]", taken) for name in names]
    assert len({name.casefold() for name in found}) == len(names)
    assert all(re.fullmatch(r"[\w-]{1,230}", name, re.ASCII) for name in found)


@pytest.mark.parametrize(
    "text",
    [
        "label\nT\n\nB, naive\nUnlabelled\nT\n".replace("B, naive", '"B, naive"'),
        "Gates\r\nevent;Label\r\n0;T\r\n1;\r\n2;B, naive\r\n3;unlabeled\r\n4;T\r\n;\r\n\r\n",
        "label\nT\n\nB, naive\nunlabelled\nT",
    ],
)
def test_a_blank_label_row_is_an_event(tmp_path, text):
    (tmp_path / "l.csv").write_bytes(text.encode())
    names, codes = read_labels(tmp_path / "l.csv", 5)
    assert (names, codes.tolist()) == (["B, naive", "T"], [1, -1, 0, -1, 1])
    with pytest.raises(WorkflowError, match="for 9 events"):
        read_labels(tmp_path / "l.csv", 9)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "notes",
    [
        ["", '"low yield', "", ""],
        ["", "", "", '"low yield'],
        ['"low yield', "", '5" tube', ""],
        ['"a', '"b', '"c', '"d'],
    ],
)
def test_a_stray_quote_swallows_no_row(tmp_path, separator, notes):
    rows = [["sample", "note", "file"], *([f"s{n}", x, "f"] for n, x in enumerate(notes))]
    rows += [['"last"', '"two\nlines, ""quoted"""', "f"]] * (not notes[-1])
    (tmp_path / "s.txt").write_text("\n".join(map(separator.join, rows)))
    found = [row["note"] for row in read_sheet(tmp_path / "s.txt", ["sample", "file"])]
    assert found == notes + ['two\nlines, "quoted"'] * (not notes[-1])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.permutations(["s10,a,p1", "s2,b,P1", "S2,c,P2", "é,d,p2", "s/2,e,"]))
def test_the_order_of_rows_changes_nothing(tmp_path_factory, rows):
    sheet = tmp_path_factory.getbasetemp() / "ordered.csv"
    sheet.write_text("\n".join(["sample,file,donor", *rows]), "utf-8")
    found = [(s.name, s.stem[:3], s.metadata["donor"]) for s in read_samples(sheet)]
    assert found == [
        ("S2", "S2", "P2"),
        ("s2", "s2-", "P1"),
        ("s10", "s10", "P1"),
        ("s/2", "s_2", ""),
        ("é", "é", "P2"),
    ]


@pytest.mark.parametrize(
    ("columns", "cells", "donors"),
    [
        ("Patient ID", ["P1", "p1"], ["P1", "P1"]),
        ("donor,subject", [",7", ",8"], ["7", "8"]),
        ("donor,patient", ["a,1", "b,1"], ["a", "b"]),
        ("mouse_no,Animal", ["1,x", "2,y"], ["x", "y"]),
        ("patient", ["yes", "No"], [None, None]),
        ("animal", ["mouse", "Mouse"], [None, None]),
        ("patient_age", ["40", "41"], [None, None]),
    ],
)
def test_the_column_that_says_who_gave_a_sample(tmp_path, columns, cells, donors):
    (tmp_path / "s.csv").write_text(f"sample,file,{columns}\na,1,{cells[0]}\nb,2,{cells[1]}\n")
    assert [s.metadata.get("donor") for s in read_samples(tmp_path / "s.csv")] == donors


def test_rows_of_units_and_totals_are_no_samples_and_a_quoted_tab_is_text(tmp_path):
    text = 'sample\tfile\tage\n\t\tyears\na\t1\t"4\t0"\nb\t\t2\nTotal:\t\t42\n'
    (tmp_path / "s.tsv").write_text(text)
    found = {s.name: s.metadata["age"] for s in read_samples(tmp_path / "s.tsv")}
    assert found == {"a": "4\t0", "b": "2"}
