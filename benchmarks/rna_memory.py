"""Peak memory of imputing RNA, beside the size of the array that stock would build.

python benchmarks/rna_memory.py            # computes every value
python benchmarks/rna_memory.py --write    # and writes them: 16 GB of temporary disk
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from anndata import AnnData
from scipy import sparse

from cytovi_workflow.analyses.rna.impute import RnaImputer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cells", type=int, default=1_000_000)
parser.add_argument("--genes", type=int, default=4000)
parser.add_argument("--citeseq", type=int, default=10_000)
parser.add_argument("--write", action="store_true")
size = parser.parse_args()

random = np.random.default_rng(0)
# As sparse as the 10x PBMCs, and less compressible.
citeseq = AnnData(sparse.random(size.citeseq, size.genes, 0.09, "csr", np.float32, random))
citeseq.obsm["X_CytoVI"] = random.standard_normal((size.citeseq, 10), np.float32)
latent = random.standard_normal((size.cells, 10), np.float32)

start = time.process_time()
imputer = RnaImputer(citeseq, 20, 0)
neighbours, _ = imputer.neighbours(latent)
if size.write:
    with tempfile.TemporaryDirectory() as folder:
        imputer.write(Path(folder, "rna.h5ad"), AnnData(shape=(size.cells, 0)), neighbours)
else:
    assert sum(len(values) for _, values in imputer.chunks(neighbours)) == size.cells
print(
    f"{size.cells:,} cells x {size.genes:,} genes: "
    f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB, "
    f"{time.process_time() - start:.0f} s of CPU. "
    f"Stock's cells x 20 x genes array would take {size.cells * 20 * size.genes * 4 / 1e9:.0f} GB."
)
