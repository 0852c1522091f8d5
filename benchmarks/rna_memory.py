"""Peak memory of imputing and writing RNA, beside the size of the array that stock would build.

python benchmarks/rna_memory.py --cells 1000000    # needs about 6 GB of temporary disk
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.rna.impute import RnaImputer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cells", type=int, default=100_000)
parser.add_argument("--genes", type=int, default=4000)
parser.add_argument("--citeseq", type=int, default=10_000)
size = parser.parse_args()

random = np.random.default_rng(0)
# As sparse as the 10x PBMCs, and less compressible.
citeseq = AnnData(sparse.random(size.citeseq, size.genes, 0.09, "csr", np.float32, random))
citeseq.obsm["X_CytoVI"] = random.standard_normal((size.citeseq, 10), np.float32)
latent = random.standard_normal((size.cells, 10), np.float32)

start = time.process_time()
imputer = RnaImputer(citeseq, 20, 0)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "rna.h5ad")
    imputer.write(path, AnnData(shape=(size.cells, 0)), imputer.neighbours(latent)[0])
    written = path.stat().st_size
print(
    f"{size.cells:,} cells x {size.genes:,} genes: "
    f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, "
    f"{time.process_time() - start:.0f} s of CPU, {written / 1e9:.1f} GB on disk. "
    f"Stock's cells x 20 x genes array would take {size.cells * 20 * size.genes * 4 / 1e9:.0f} GB."
)
