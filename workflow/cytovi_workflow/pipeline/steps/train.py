"""Fit the model, and store it as plain tensors and as scvi-tools does."""

from pathlib import Path

from anndata import read_h5ad

from cytovi_workflow.config.model import Recipe
from cytovi_workflow.model.fit import fit
from cytovi_workflow.model.stock_file import write_stock_file


def run(subsample: Path, model: Path, recipe: Recipe) -> None:
    cells = read_h5ad(subsample)
    # Not an output: Snakemake would delete it before the next attempt.
    checkpoint = subsample.with_name("training.checkpoint")
    fitted = fit(cells, recipe, checkpoint)
    fitted.save(model)
    write_stock_file(model, fitted, cells)
    checkpoint.unlink(missing_ok=True)
