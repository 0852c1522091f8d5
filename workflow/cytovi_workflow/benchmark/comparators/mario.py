"""MARIO, by its authors' pyMARIO: `python -I mario.py INPUT.npz OUTPUT.npz SEED`.

It runs in an environment of its own, on Python 3.8, and so imports nothing from this package.
"""

import resource
import sys
import tempfile
import time
import traceback

import numpy as np

DIMENSIONS = 20


def extended(values: np.ndarray, matched: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Every cell of a batch, by the linear map (CCA) that embedded its `matched` ones."""
    design = np.c_[values, np.ones(len(values))]
    return design @ np.linalg.lstsq(design[matched], embedding, rcond=None)[0]


def integrate(values: np.ndarray, batch: np.ndarray, seed: int) -> dict:
    """The joint embedding, and the share of cells that found a match in every other batch."""
    from mario.match import pipelined_mario

    np.random.seed(seed)  # noqa: NPY002  (MARIO draws from the global generator)
    # It matches the first batch to the others, none of which may be smaller.
    members = sorted((np.flatnonzero(batch == level) for level in np.unique(batch)), key=len)
    size = min(DIMENSIONS, values.shape[1] - 1)
    with tempfile.TemporaryDirectory() as scratch:
        matchings, embeddings = pipelined_mario(
            [values[rows] for rows in members],
            n_components_ovlp=size,
            n_components_all=size,
            n_components_filter=min(10, size),
            n_cancor=min(5, size),
            embed_dim=size,
            save_path=scratch,
        )
    matched = np.array([[own[0] for own in cell] for cell in zip(*matchings) if all(cell)])  # noqa: B905
    embedding = np.empty((len(values), size))
    for index, rows in enumerate(members):
        embedding[rows] = extended(values[rows], matched[:, index], embeddings[index])
    return {"embedding": embedding, "matched": matched.size / len(values)}


def main(source: str, target: str, seed: str) -> None:
    given, started = np.load(source), time.perf_counter()
    try:
        result = integrate(given["values"], given["batch"], int(seed))
    except Exception as error:
        traceback.print_exc()
        np.savez(target, error=f"{type(error).__name__}: {error}")
        return
    unit = 2**20 if sys.platform == "darwin" else 2**10
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    np.savez(target, seconds=time.perf_counter() - started, peak_mb=peak_mb, **result)


if __name__ == "__main__":
    main(*sys.argv[1:])
