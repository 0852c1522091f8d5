import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from anndata.io import write_elem
from scipy import sparse

from cytovi_workflow.analyses.rna.reading import read_proteins, read_rna
from cytovi_workflow.core.errors import WorkflowError

COUNTS = np.random.default_rng(0).poisson(2, (6, 5)).astype("f4")
NAMES = ["CD3D", "CD14", "NKG7", "CD3", "CD19"]
KINDS = ["Gene Expression"] * 3 + ["Antibody Capture"] * 2


def modalities():
    both = AnnData(sparse.csc_matrix(COUNTS), var=pd.DataFrame(index=NAMES))
    return both[:, :3].copy(), both[:, 3:].copy()


def in_obsm(path):
    rna, proteins = modalities()
    rna.obsm["protein_expression"] = proteins.to_df()
    rna.write_h5ad(path)


def scaled_with_raw(path):
    rna, proteins = modalities()
    rna.raw, rna.obsm["protein_expression"] = rna.copy(), proteins.to_df()
    rna.X = rna.X.toarray() - 2
    rna[:, :2].copy().write_h5ad(path)


def in_var(path):
    var = pd.DataFrame({"feature_types": KINDS}, NAMES)
    AnnData(COUNTS, var=var).write_h5ad(path)


def mudata(path, rna_rows=slice(None, None, -1)):
    rna, proteins = modalities()
    with h5py.File(path, "w") as file:
        write_elem(file, "mod", {"rna": rna[rna_rows].copy(), "prot": proteins})


def tenx(path):
    matrix = sparse.csc_matrix(COUNTS.T)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/barcodes"] = np.array(list("abcdef"), "S")
        file["matrix/features/name"] = np.array(NAMES, "S")
        file["matrix/features/feature_type"] = np.array(KINDS, "S")


@pytest.mark.parametrize("write", [in_obsm, scaled_with_raw, in_var, mudata, tenx])
def test_every_format_gives_the_same_cells(tmp_path, write):
    write(path := tmp_path / "cells.h5ad")
    rna = read_rna(path)
    assert list(rna.var_names) == NAMES[:3]
    np.testing.assert_array_equal(np.hstack([rna.X.toarray(), read_proteins(path)]), COUNTS)


def test_cytometry_values_are_not_taken_for_rna(tmp_path):
    modalities()[1].write_h5ad(tmp_path / "flow.h5ad")
    with pytest.raises(WorkflowError, match="`technology` column"):
        read_rna(tmp_path / "flow.h5ad")


def test_cells_without_rna_are_refused(tmp_path):
    mudata(tmp_path / "cells.h5mu", slice(4))
    with pytest.raises(WorkflowError, match="intersect_obs"):
        read_rna(tmp_path / "cells.h5mu")
