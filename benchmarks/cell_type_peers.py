"""FlowSOM and Scyan, for cell_types.py: `cell_type_peers.py CELLS.csv TABLE.csv|- SEEDS OUT.csv`.

It runs in an environment of its own, with `flowsom` 0.2.2, `scyan` and pandas 2. OUT has a column
per seed, with the seconds that each took as its last row.
"""

import sys
import time

import pandas as pd
from anndata import AnnData


def flowsom(cells: AnnData, seed: int) -> list:
    import flowsom

    found = flowsom.FlowSOM(cells, cols_to_use=cells.var_names, n_clusters=40, seed=seed)
    return list(found.metacluster_labels)


def scyan(cells: AnnData, seed: int) -> list:
    import lightning
    import scyan

    lightning.seed_everything(seed)
    scyan.preprocess.scale(cells)
    model = scyan.Scyan(cells, pd.read_csv(table, index_col=0).dropna(axis=1, how="all"))
    model.fit(enable_progress_bar=False, enable_model_summary=False)
    return list(model.predict())


if __name__ == "__main__":
    source, table, seeds, target = sys.argv[1:]
    values, method = pd.read_csv(source).rename(index=str), flowsom if table == "-" else scyan
    __import__(method.__name__)
    columns = {}
    for seed in range(int(seeds)):
        started = time.process_time()
        columns[seed] = [*method(AnnData(values.astype("f")), seed), time.process_time() - started]
    pd.DataFrame(columns).to_csv(target, index=False)
