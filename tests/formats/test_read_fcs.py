import csv

import anndata
import flowio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cytovi_workflow import read_fcs
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.fcs.read import FcsFile
from instruments import fcs_bytes, float_file, layout

VALUES = np.arange(1, 31).reshape(10, 3)
DATA = VALUES.astype("<u2").tobytes()
KEYWORDS = layout(10, [16] * 3)
WHOLE = fcs_bytes(DATA, KEYWORDS)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("fcs") / "tube é 1.B08"

    def save(content):
        path.write_bytes(content)
        return path

    return save


def test_the_corpus_has_its_published_counts_and_medians(real_data):
    with (real_data / "fcs_corpus/expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 33
    for row in rows:
        values = read_fcs(real_data / "fcs_corpus" / row["file"], decode=False).X
        assert values.shape == (int(row["events"]), int(row["channels"])), row["file"]
        if row["stored_medians"]:
            expected = np.array(row["stored_medians"].split(","), float)
            np.testing.assert_allclose(np.median(values, 0), expected, 1e-6, err_msg=row["file"])


@pytest.mark.parametrize("name", ["flowio/data1.fcs", "flowcal/Data002.fcs", "flowio/G11.fcs"])
def test_decoded_values_agree_with_flowio(real_data, name):
    path = real_data / "fcs_corpus" / name
    np.testing.assert_allclose(read_fcs(path).X, flowio.FlowData(path).as_array(), 1e-6)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([8, 10, 12, 16, 24, 32]), min_size=1, max_size=5),
    st.booleans(),
    st.booleans(),
)
def test_integers_of_any_widths_packed_or_rounded_up(saved, bits, little, packed):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(0, 2**width, 21) for width in bits])
    widths = bits if packed else [-(-width // 8) * 8 for width in bits]
    turn = -1 if little else 1
    stream = "".join(
        f"{v:0{w}b}"[::turn] for row in values for v, w in zip(row, widths, strict=True)
    )
    data = bytes(int(stream[n : n + 8].ljust(8, "0")[::turn], 2) for n in range(0, len(stream), 8))
    path = saved(fcs_bytes(data, layout(21, bits, order="1,2,3,4" if little else "4,3,2,1")))
    np.testing.assert_array_equal(read_fcs(path).X, values)
    np.testing.assert_array_equal(FcsFile(path).read(3, 11), values[3:11])


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ((0, 1), (0, 1)),
        ((0, -1), (0, -1)),
        ((-1, 0), (-1, 0)),
        ((-30, 0), (0, 0)),
        ((0, 0), (7, 500)),
        ((0, 500), (-9, 0)),
        (None, (0, 0)),
        ((0, 0), None),
    ],
)
def test_offsets_are_settled_by_the_event_count(saved, header, text):
    path = saved(fcs_bytes(DATA, KEYWORDS, header=header, text=text))
    np.testing.assert_array_equal(read_fcs(path).X, VALUES)


@pytest.mark.parametrize(
    ("data", "changes"),
    [
        ((VALUES + 0x8400).astype("<u2").tobytes(), {f"$P{n}R": 1024 for n in (1, 2, 3)}),
        (DATA + bytes(40), {}),
        (DATA, {"$TOT": None}),
        (VALUES.astype(">f8").tobytes(), layout(10, [64] * 3, "D", "4,3,2,1")),
        (
            np.roll(VALUES.astype("<u4")[..., None].view("u1"), 2, 2).tobytes(),
            layout(10, [32] * 3, "I", "3,4,1,2"),
        ),
        (b"".join(b"%3d" % v for v in VALUES.flat), layout(10, [3] * 3, "A")),
        (
            b" ".join(b"%d" % v for v in VALUES.flat),
            {"$DATATYPE": "A"} | {f"$P{n}B": "*" for n in (1, 2, 3)},
        ),
        (np.rec.fromarrays(VALUES.T, "<u2,<f4,<u2").tobytes(), {"$P2DATATYPE": "F", "$P2B": 32}),
    ],
    ids=["flags", "padding", "no $TOT", "doubles", "PDP", "ASCII", "delimited", "FCS 3.2"],
)
def test_other_layouts(saved, data, changes):
    np.testing.assert_array_equal(read_fcs(saved(fcs_bytes(data, KEYWORDS | changes))).X, VALUES)


def test_log_amplification_and_gain(saved):
    changes = {"$P1E": "4,0", "$P1R": 1024, "$P2E": "3,0.1", "$P2R": 256, "$P3G": 4}
    path = saved(fcs_bytes(DATA, KEYWORDS | changes))
    expected = [10 ** (VALUES[:, 0] / 256), 0.1 * 10 ** (3 * VALUES[:, 1] / 256), VALUES[:, 2] / 4]
    np.testing.assert_allclose(read_fcs(path).X.T, expected, 1e-6)
    np.testing.assert_array_equal(read_fcs(path, decode=False).X, VALUES)


def test_floats_are_neither_clipped_nor_decoded_as_logs(tmp_path):
    path = float_file(tmp_path / "a.fcs", {"A": [-5e6, 5e6]}, {"$P1E": "4,1"})
    assert read_fcs(path).X[:, 0].tolist() == [-5e6, 5e6]


def test_empty_values_escapes_and_repeated_names(saved, tmp_path):
    names = {"$P1S": "", "$P2S": "F4/80 µ", "$P3S": "F4/80 µ", "$SPILLOVER": "", "a/b": "c"}
    cells = read_fcs(saved(fcs_bytes(DATA, names | KEYWORDS)))
    assert cells.var["marker"].tolist() == ["", "F4/80 µ", "F4/80 µ"]
    cells.write_h5ad(tmp_path / "a.h5ad")
    assert anndata.read_h5ad(tmp_path / "a.h5ad").var_names.is_unique


def test_several_data_sets(saved):
    size = len(fcs_bytes(DATA, KEYWORDS | {"$NEXTDATA": "0" * 8}))
    first = fcs_bytes(DATA, KEYWORDS | {"$NEXTDATA": f"{size:08}"})
    path = saved(first + fcs_bytes(DATA[:12], layout(2, [16] * 3)))
    np.testing.assert_array_equal(read_fcs(path).X, VALUES)
    np.testing.assert_array_equal(read_fcs(path, dataset=2).X, VALUES[:2])
    with pytest.raises(WorkflowError, match="it holds 2"):
        read_fcs(path, dataset=3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"CD3,CD4\n1,2\n", "not an FCS file"),
        (WHOLE[:100], "truncated"),
        (WHOLE[:-1], "truncated"),
        (fcs_bytes(DATA, KEYWORDS | {"$TOT": 9}), "promises 9 events"),
        (fcs_bytes(DATA, KEYWORDS | {"$TOT": 11}) + bytes(8), "promises 11 events"),
        (fcs_bytes(b"", KEYWORDS | {"$TOT": 0}), "no events"),
        (fcs_bytes(DATA, KEYWORDS | {"$PAR": 10**9}), "2,000 can be read"),
        (fcs_bytes(DATA, KEYWORDS | {"$MODE": "U"}), "histograms"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(saved, content, cause):
    with pytest.raises(WorkflowError, match=f"tube é 1.B08 .*{cause}"):
        read_fcs(saved(content))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, len(WHOLE) - len(DATA) - 1), st.sampled_from(b"0159 /A\0\xff"))
def test_a_damaged_byte_never_crashes_or_changes_the_count(saved, position, byte):
    path = saved(WHOLE[:position] + bytes([byte]) + WHOLE[position + 1 :])
    try:
        file = FcsFile(path)
    except WorkflowError as error:
        assert path.name in str(error)
    else:
        assert len(file.read(0, file.n_events)) == 10


def text_padded(content, padding):
    """The same file with blanks between TEXT's last delimiter and DATA, inside TEXT's offsets."""
    filler = b"PAD/" + b"x" * 20 + b"/"
    begin = content.index(filler)
    return content[:begin] + padding * len(filler) + content[begin + len(filler) :]


@pytest.mark.parametrize("first_byte", [0, 1, ord(" "), ord("/")])
@pytest.mark.parametrize("padding", [None, b" ", b"\0"])
@pytest.mark.parametrize("trailer", [b"", b"0" * 8, b"other bytes" * 9])
def test_text_and_data_that_both_end_one_byte_late(saved, first_byte, padding, trailer):
    values = VALUES.copy()
    values[0, 0] = first_byte
    keywords = KEYWORDS | {"PAD": "x" * 20}
    content = fcs_bytes(values.astype("<u2").tobytes(), keywords, header=(0, 1), text=(0, 1))
    content = content[:18] + content[26:34] + content[26:] + trailer
    content = text_padded(content, padding) if padding else content
    np.testing.assert_array_equal(read_fcs(saved(content)).X, values)


@pytest.mark.parametrize("trailer", [b"", b"0" * 8])
def test_data_that_starts_one_byte_early_in_padding(saved, trailer):
    content = fcs_bytes(DATA, KEYWORDS | {"PAD": "x" * 20}, header=(-1, 0), text=(-1, 0))
    np.testing.assert_array_equal(read_fcs(saved(text_padded(content, b" ") + trailer)).X, VALUES)


@pytest.mark.parametrize("stale", ["header", "text"])
@pytest.mark.parametrize("shift", [-46, 1, 6, 46])
@pytest.mark.parametrize("late", [0, 1])
def test_of_two_offsets_that_fit_the_one_after_text_wins(saved, stale, shift, late):
    shifts = {"header": (0, late), "text": (0, late), stale: (shift, shift + late)}
    path = saved(fcs_bytes(DATA, KEYWORDS, **shifts) + b"settings" * 20)
    np.testing.assert_array_equal(read_fcs(path).X, VALUES)


def test_a_stale_offset_does_not_win_by_being_exact(saved):
    path = saved(fcs_bytes(DATA, KEYWORDS, header=(0, 1), text=(46, 46)) + b"settings" * 20)
    np.testing.assert_array_equal(read_fcs(path).X, VALUES)


@pytest.mark.parametrize(
    "supplement", [b"/$P1S/CD3/$P3B/16/", b"$P1S/CD3/$P3B/16/", b" |$P1S|CD3|$P3B|16|"]
)
def test_supplemental_text(saved, supplement):
    def content(first):
        place = {"$BEGINSTEXT": f"{first:08}", "$ENDSTEXT": f"{first + len(supplement) - 1:08}"}
        return fcs_bytes(DATA, KEYWORDS | place | {"$P3B": None})

    cells = read_fcs(saved(content(len(content(0))) + supplement))
    assert cells.var["marker"].iloc[0] == "CD3"
    np.testing.assert_array_equal(cells.X, VALUES)
