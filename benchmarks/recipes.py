"""Score a finished recipe against the simulator's truth.

snakemake --cores 2 --configfile config/clinical.yaml
python benchmarks/recipes.py clinical    # or technologies, or trajectory
"""

import argparse
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.sheets.samples import Sample, read_samples
from cytovi_workflow.simulate.blood import TUMOUR
from cytovi_workflow.simulate.design import truth_path
from cytovi_workflow.simulate.lineage import drivers


def truth_of(cells: pd.DataFrame, samples: list[Sample]) -> pd.DataFrame:
    """The truth of each row of a table that has `sample` and `event`."""
    tables = {s.name: pd.read_parquet(truth_path(s.file)) for s in samples}
    wanted = pd.MultiIndex.from_arrays([cells["sample"].astype(str), cells["event"]])
    return pd.concat(tables).loc[wanted].set_axis(cells.index)


def read_sample(results: Path, sample: Sample) -> tuple[AnnData, pd.DataFrame]:
    cells = anndata.read_h5ad(results / "samples" / f"{sample.stem}.h5ad")
    return cells, truth_of(cells.obs, [sample])


def clinical(results: Path, samples: list[Sample]) -> None:
    readouts = pd.read_csv(
        results / "clinical/readouts.tsv", sep="\t", index_col=["method", "sample"]
    )
    cohort = anndata.read_h5ad(results / "work/cells.h5ad", backed="r").obs
    kept = cohort[truth_of(cohort, samples)["population"] == TUMOUR]["sample"].value_counts()
    rows = {}
    for sample in samples:
        cells, truth = read_sample(results, sample)
        tumour = (truth["population"] == TUMOUR).to_numpy()
        called = cells.obs["predicted_label"] == TUMOUR
        rows[sample.name] = {
            "burden": sample.metadata["burden"],
            "true": tumour.sum(),
            "in_subsample": kept.get(sample.name, 0),
            "found": (tumour & called).sum(),
            "false": (~tumour & called).sum(),
            "gate": readouts.loc[("gate", sample.name), "events"],
            "log2_ratio": readouts.loc[("model", sample.name), "log2_ratio"],
            "CD5_true": truth["CD5"][tumour].mean(),
            "CD5_corrected": cells.to_df("corrected")["CD5"][tumour].mean(),
        }
    print(pd.DataFrame.from_dict(rows, "index").round(2).to_string())
    print(pd.read_csv(results / "clinical/classifier.tsv", sep="\t").to_string(index=False))


def technologies(results: Path, samples: list[Sample]) -> None:
    cells = anndata.read_h5ad(results / "work/cells.h5ad")
    truth, imputed = truth_of(cells.obs, samples), cells.to_df("imputed")
    rna = anndata.read_h5ad(results / "rna/cohort.h5ad").to_df()[["CD3D", "MS4A1", "CD14", "NKG7"]]
    for technology, rows in cells.obs.groupby("technology", observed=True).groups.items():
        population = truth.loc[rows, "population"].astype(str)
        right = (cells.obs.loc[rows, "predicted_label"].astype(str) == population).mean()
        scatter = imputed.loc[rows, ["FSC-A", "SSC-A"]].corrwith(truth).dropna().round(2).to_dict()
        print(f"{technology}: {right:.1%} labelled right; scatter's Pearson r {scatter}")
        print("  genes peak in", rna.loc[rows].groupby(population).mean().idxmax().to_dict())


def trajectory(results: Path, samples: list[Sample]) -> None:
    cells = pd.read_csv(results / "trajectory/cells.tsv", sep="\t")
    true_time = truth_of(cells, samples)["pseudotime"]
    for column in ("pseudotime_palantir", "pseudotime_dpt"):
        print(f"{column}: Spearman {cells[column].corr(true_time, 'spearman'):.3f}")
    print(f"{cells['pseudotime'].notna().mean():.1%} of {len(cells):,} cells have a pseudotime")
    table = pd.read_csv(results / "trajectory/drivers.tsv", sep="\t")
    for fate, planted in drivers(350).items():
        for column in ("correlation", "correlation_imputed"):
            top = table[table["fate"] == fate].nlargest(len(planted), column)["marker"]
            print(f"{fate}, {column}: {np.isin(top, planted).sum()} planted in the top {len(top)}")


if __name__ == "__main__":
    recipes = {score.__name__: score for score in (clinical, technologies, trajectory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=recipes)
    name = parser.parse_args().recipe
    recipes[name](Path("results/recipes", name), read_samples(Path(f"config/{name}.tsv")))
