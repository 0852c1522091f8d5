"""What a user would write instead: `harmony_flowsom.py SAMPLES.tsv COFACTOR`, for end_to_end.py.

It runs in an environment of its own, with flowio, harmonypy, flowsom and scranpy, whose UMAP is
the fastest at hand. FlowSOM is fitted to 200,000 cells, since all would take many minutes.
It neither compensates nor cleans, and draws and stores nothing.
"""

import sys
from pathlib import Path

import flowio
import harmonypy
import numpy as np
import pandas as pd
import scranpy
from flowsom.models import FlowSOMEstimator
from scipy.stats import mannwhitneyu

path, cofactor = Path(sys.argv[1]), float(sys.argv[2])
sheet = pd.read_csv(path, sep="\t")
files = (flowio.FlowData(path.parent / name) for name in sheet["file"])
events = [one.as_array()[:, one.fluoro_indices].astype("f") for one in files]
cells = (
    sheet[["sample", "batch"]].astype("category").loc[sheet.index.repeat(list(map(len, events)))]
)
values = np.arcsinh(np.concatenate(events) / cofactor)
values = (values - values.mean(axis=0)) / values.std(axis=0)
corrected = np.asarray(harmonypy.run_harmony(values, cells, "batch", verbose=False).Z_corr, "f")
som = FlowSOMEstimator(n_clusters=40, seed=0).fit(corrected[:: 1 + len(corrected) // 200_000])
clusters = som.predict(corrected)
scranpy.run_umap(corrected[:: 1 + len(corrected) // 30_000].T.astype(float), num_epochs=100)
shares = pd.crosstab(cells["sample"].array, clusters, normalize="index")
groups = sheet.set_index("sample")["condition"][shares.index].to_numpy()
tests = mannwhitneyu(*(shares[groups == one] for one in set(groups)))
print(f"Smallest p: {tests.pvalue.min():.2g}")
