"""Small made-up cohorts whose batch effect, and its correction, are known."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.report.cells import PlottedCells


def made_cells(samples=6, batches=2, markers=5, events=200, gaps=0, panels=2, seed=0):
    """Batches shift every marker, and `after` is the truth. Each panel has its own of `gaps`."""
    rng = np.random.default_rng(seed)
    sample = np.repeat(np.arange(samples), events)
    batch, panel = sample % batches, (sample // batches % panels if gaps else 0 * sample)
    cluster = rng.integers(12, size=len(sample))
    after = 4 * (rng.random((12, markers)) < 0.4) + rng.random((12, markers))
    after = (after[cluster] + rng.normal(0, 0.4, (len(sample), markers))).astype(np.float32)
    before = after + (batch / max(batches - 1, 1)).astype(np.float32)[:, None]
    backbone = np.arange(markers) < markers - gaps
    before[~backbone & (np.arange(markers) % panels != panel[:, None])] = np.nan

    def named(prefix, codes):
        return pd.Categorical.from_codes(codes, [f"{prefix}{n}" for n in range(codes.max() + 1)])

    obs = {"sample": named("s", sample), "batch": named("b", batch), "panel": named("p", panel)}
    obs |= {"cluster": named("", cluster), "technology": pd.Categorical(["flow"] * len(sample))}
    obs |= {"event": np.tile(np.arange(events), samples), "top_up": False, "landmark": True}
    var = {"backbone": backbone, "reliability": np.where(backbone, np.nan, 0.8)}
    centres = 10 * np.column_stack([cluster % 4, cluster // 4])
    return PlottedCells(
        pd.DataFrame(obs, index=np.arange(len(sample)).astype(str)),
        pd.DataFrame(var, index=[f"CD{n + 1}" for n in range(markers)]),
        before,
        after,
        latent=after[:, backbone],
        umap=(centres + rng.normal(size=centres.shape)).astype(np.float32),
    )


def write_cells(cells, path):
    obsm = {"X_CytoVI": cells.latent, "X_umap": cells.umap}
    layers = {"corrected": cells.after}
    AnnData(cells.before, cells.obs, cells.var, obsm=obsm, layers=layers).write_h5ad(path)
    return path
