"""Arrays as chunks of HDF5's shuffle and gzip filters, which every HDF5 reader knows.

HDF5 would compress at a tenth of this speed, and only in the process that holds the file.
"""

from typing import NamedTuple

import h5py
import numpy as np
from isal import isal_zlib

CHUNK_ROWS = 1 << 15


class Packed(NamedTuple):
    data: bytes
    shape: tuple[int, ...]
    dtype: np.dtype


def rounded(values: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    """To the power of two at or below each column's step, which leaves zeros that compress away."""
    steps = np.exp2(np.floor(np.log2(steps))).astype(np.float32)
    result = values / steps
    np.rint(result, out=result)
    return np.multiply(result, steps, out=result)


def pack(values: np.ndarray, rows: int) -> Packed:
    """As one chunk of `rows` rows, which the last part of an array may not fill."""
    shape, dtype = (rows, *values.shape[1:]), values.dtype
    octets = np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(-1, dtype.itemsize)
    planes = np.empty((dtype.itemsize, np.prod(shape)), np.uint8)
    planes[:, : len(octets)], planes[:, len(octets) :] = octets.T, 0
    # In the smallest window, fewer chance repeats are found, which cost more than they save.
    return Packed(isal_zlib.compress(planes.data, level=1, wbits=9), shape, dtype)


def create_for(group: h5py.Group, key: str, rows: int, first: Packed) -> h5py.Dataset:
    shape = (rows, *first.shape[1:])
    filters = {"chunks": first.shape, "shuffle": True, "compression": "gzip"} if rows else {}
    return group.create_dataset(key, shape, first.dtype, **filters)


def put(dataset: h5py.Dataset, start: int, chunk: Packed) -> None:
    if len(dataset):
        dataset.id.write_direct_chunk((start, *[0] * (dataset.ndim - 1)), chunk.data)


def put_whole(group: h5py.Group, key: str, values: np.ndarray) -> h5py.Dataset:
    rows = min(len(values), CHUNK_ROWS)
    chunks = [
        pack(values[start : start + rows], rows) for start in range(0, len(values) or 1, rows or 1)
    ]
    dataset = create_for(group, key, len(values), chunks[0])
    for number, chunk in enumerate(chunks):
        put(dataset, number * rows, chunk)
    return dataset
