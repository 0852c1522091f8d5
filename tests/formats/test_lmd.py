import numpy as np
import pytest

from cytovi_workflow.formats.fcs.spillover import parse_spillover
from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from instruments import fcs_bytes, layout

FULL = np.random.default_rng(0).integers(0, 2**20, (50, 4))


def data_set(values, bits, channels, keywords):
    described = layout(len(values), [bits] * len(channels))
    for n, name in enumerate(channels, 1):
        described[f"$P{n}N"], _, described[f"$P{n}S"] = name.partition(":")
    return fcs_bytes(values.astype(f"<u{bits // 8}").tobytes(), described | keywords)


def two_sets(path, first, second, keywords=None, own=None):
    def coarse(following):
        added = {"$NEXTDATA": f"{following:08}", "$CYT": "Navios"} | (keywords or {})
        return data_set(FULL // 1024, 16, first, added)

    path.write_bytes(coarse(len(coarse(0))) + data_set(FULL, 32, second, own or {}))
    return path


@pytest.mark.parametrize(
    ("first", "second", "third_stain"),
    [
        (
            ["FS INT LIN", "FL10 INT LOG:CD4", "FL1 INT LOG:CD3", "FL2 INT LOG:FL2 INT LOG"],
            "-A",
            "",
        ),
        (["FS Lin:FS Lin", "FL1 Lin:FL1 Lin", "FL1 Log:CD3", "FL10 Log:CD4"], "", "unused"),
    ],
)
def test_full_resolution_with_the_first_set_s_names_and_compensation(
    tmp_path, first, second, third_stain
):
    detectors = [name + second for name in ("FS", "FL1", "FL2", "FL10")]
    percent = {"$DFC1TO2": "25.0", "$DFC10TO1": "1,5", "$DFC2TO1": "0.00"}
    path = two_sets(tmp_path / "a.lmd", first, detectors, percent)
    source = open_source(path)
    np.testing.assert_array_equal(source.read(0, 50), FULL)
    assert source.stains == ["", "CD3", third_stain, "CD4"]
    assert source.keywords["$CYT"] == "Navios" and not source.notes
    names, matrix = parse_spillover(source.keywords["$SPILLOVER"], detectors)
    assert names == detectors[1:]
    assert matrix.tolist() == [[1, 0.25, 0], [0, 1, 0], [0.015, 0, 1]]
    np.testing.assert_array_equal(open_source(path, 1).read(0, 50), FULL // 1024)


@pytest.mark.parametrize(("own", "spill"), [("2,2,3,1,0.3,0,1", 0.3), ("2,2,3,1,0,0,1", 0.25)])
def test_the_second_set_s_own_matrix_wins_unless_it_is_the_identity(tmp_path, own, spill):
    first, second = ["FS Lin", "FL1 Log", "FL2 Log", "SS Lin"], ["FS", "FL1", "FL2", "SS"]
    path = two_sets(tmp_path / "a.lmd", first, second, {"$DFC1TO2": 25}, {"$SPILLOVER": own})
    assert parse_spillover(open_source(path).keywords["$SPILLOVER"], second)[1][0, 1] == spill


def test_two_tubes_in_one_file_are_not_taken_for_one(tmp_path):
    channels = ["FS", "FL1:CD3", "FL2", "FL3"]
    size = len(data_set(FULL, 32, channels, {"$NEXTDATA": "0" * 8}))
    first = data_set(FULL // 2, 32, channels, {"$NEXTDATA": f"{size:08}"})
    (tmp_path / "a.lmd").write_bytes(first + data_set(FULL, 32, channels, {}))
    source = open_source(tmp_path / "a.lmd")
    np.testing.assert_array_equal(source.read(0, 50), FULL // 2)
    assert "several data sets" in source.notes[0]


def test_compensation_gives_what_the_instrument_wrote_in_the_first_set(real_data):
    path = real_data / "fcs_corpus/flowio/coulter.lmd"
    full, coarse = open_source(path), open_source(path, 1)
    names, matrix = parse_spillover(full.keywords["$SPILLOVER"], full.detectors)
    raw = full.read(0, full.n_events)[:, [full.detectors.index(name) for name in names]]
    spilt = (raw[:, 0] > 10_000) & (raw[:, 2] < 10**6)
    theirs = coarse.read(0, coarse.n_events)[spilt, coarse.detectors.index("FL3 Log")]
    # The first set has 1,024 levels over four decades.
    np.testing.assert_allclose((raw[spilt] @ np.linalg.inv(matrix))[:, 2] / 1024, theirs, 0.02, 0.1)
    assert (raw[spilt, 2] / 1024 / theirs).max() > 5


def test_only_the_detectors_that_the_operator_chose_are_markers(real_data):
    events, record = ingest_sample(Request(file=str(real_data / "fcs_corpus/flowio/coulter.lmd")))
    assert events.header.markers == ["FL1", "FL2", "FL3"]
    assert "$SPILLOVER" in record.compensation
