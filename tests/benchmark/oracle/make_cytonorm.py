"""Write cytonorm.tsv with cytonormpy 1.0.2, in an environment of its own, from this folder.

The cells are simulated: two types in three batches, with zeros as in CyTOF.
"""

import anndata
import cytonormpy
import numpy as np
import pandas as pd

random = np.random.default_rng(0)
row = np.arange(480)
batch, cluster, control = row % 3, row % 2, row < 360
# One batch has too few controls of one type.
control[(batch == 2) & (cluster == 1) & (row > 200)] = False
values = random.normal(0.6 * batch[:, None], 1 + 0.3 * batch[:, None], (480, 2))
values = (values + 10 * np.outer(cluster, [1, 0])).clip(0).round(3)


class KnownTypes(cytonormpy.FlowSOM):
    def train(self, X):
        pass

    def calculate_clusters(self, X):
        return (X[:, 0] > 6).astype(int)


obs = pd.DataFrame({"batch": batch, "reference": np.where(control, "ref", "other")})
obs["file_name"] = obs["reference"] + obs["batch"].astype(str)
cells = anndata.AnnData(values, obs=obs.rename(index=str), var=pd.DataFrame(index=["a", "b"]))
cells.layers["compensated"] = values.copy()
method = cytonormpy.CytoNorm()
method.add_clusterer(KnownTypes())
method.run_anndata_setup(cells, channels=["a", "b"])
method.run_clustering(test_cluster_cv=False)
method.calculate_quantiles()
method.calculate_splines()
method.normalize_data(n_jobs=1)
table = cells.to_df().assign(batch=batch, cluster=(values[:, 0] > 6) * 1, control=control * 1)
table[["new_a", "new_b"]] = np.round(cells.layers["cyto_normalized"], 3)
table.to_csv("cytonorm.tsv", sep="\t", index=False)
