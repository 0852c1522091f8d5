"""FCS files with chosen faults, built byte by byte without the package's writer."""

import numpy as np


def fcs_bytes(data, keywords, *, header=(0, 0), text=(0, 0), delimiter="/", version="3.0"):
    """One data set. `header` and `text` are added to DATA's offsets there; None writes zeros."""

    def segment(begin, end):
        pairs = {"$MODE": "L", "$BEGINDATA": f"{begin:012}", "$ENDDATA": f"{end:012}"} | keywords
        words = [str(w) for pair in pairs.items() if pair[1] is not None for w in pair]
        return delimiter.join(
            ["", *(w.replace(delimiter, delimiter * 2) for w in words), ""]
        ).encode()

    begin = 58 + len(segment(0, 0))

    def shifted(shift):
        return (0, 0) if shift is None else (begin + shift[0], begin + len(data) - 1 + shift[1])

    offsets = "".join(f"{offset:8}" for offset in (58, begin - 1, *shifted(header), 0, 0))
    return f"FCS{version}    {offsets}".encode() + segment(*shifted(text)) + data


def layout(events, bits, kind="I", order="1,2,3,4"):
    keywords = {"$TOT": events, "$PAR": len(bits), "$DATATYPE": kind, "$BYTEORD": order}
    for n, width in enumerate(bits, 1):
        keywords |= {f"$P{n}N": f"FL{n}-A", f"$P{n}B": width, f"$P{n}R": 2**width, f"$P{n}E": "0,0"}
    return keywords


def float_file(path, columns, keywords=None):
    """`columns` maps `detector` or `detector:stain` to values."""
    values = np.column_stack(list(columns.values())).astype("<f4")
    described = layout(len(values), [32] * len(columns), "F")
    for n, name in enumerate(columns, 1):
        detector, _, stain = name.partition(":")
        described |= {f"$P{n}N": detector, f"$P{n}S": stain or None, f"$P{n}R": 262144}
    path.write_bytes(fcs_bytes(values.tobytes(), described | (keywords or {})))
    return str(path)


def flow_events(events=4000, seed=0, markers=("CD3", "CD4", "CD8")):
    """Clean lymphocytes at a steady rate; each marker is on in a third of them."""
    rng = np.random.default_rng(seed)
    height = rng.lognormal(np.log(50_000), 0.12, events)
    columns = {
        "Time": np.cumsum(rng.exponential(1, events)),
        "FSC-A": height * rng.lognormal(np.log(1.2), 0.04, events),
        "FSC-H": height,
    }
    for n, marker in enumerate(markers, 1):
        level = 4.0 * (rng.random(events) < 1 / 3)
        columns[f"FL{n}-A:{marker}"] = 500 * np.sinh(rng.normal(level, 0.3))
    return columns
