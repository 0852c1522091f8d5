"""Draw the README's pictures. Run `python docs/images/draw.py` after `make demo`."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
from anndata import read_h5ad

from cytovi_workflow.report.plots import add_legend, umap_by
from cytovi_workflow.report.style import DIVERGING, colours, panels

HERE = Path(__file__).parent


def draw_result(results: Path) -> None:
    umaps = pd.read_csv(results / "figures/correction/umaps.tsv", sep="\t")
    figure, grid = panels(3, size=(3, 2.7))
    palette = colours(umaps["batch"])
    for axes, stage in zip(grid, ["before", "after"], strict=False):
        umap_by(axes, umaps[[f"{stage}_1", f"{stage}_2"]].to_numpy(), umaps["batch"], palette)
        axes.set_title(f"Batches {stage} correction")
    cohort = read_h5ad(results / "cohort.h5ad")
    scores = cohort.obs["da_score_disease"]
    points = grid[2].scatter(*cohort.obsm["X_umap"].T, 1, scores, cmap=DIVERGING, lw=0)
    points.set_clim(-2, 2)
    grid[2].set(title="Abundance in cases", facecolor="#E6E6E6", xticks=[], yticks=[])
    grid[2].set(xlabel="UMAP 1", ylabel="UMAP 2")
    figure.colorbar(points, label="log2 ratio to controls", ticks=[-2, 0, 2], shrink=0.8)
    add_legend(figure, palette, "batch")
    figure.savefig(HERE / "result.png", dpi=110)


def draw_rules() -> None:
    graph = subprocess.check_output([sys.executable, "-m", "snakemake", "--rulegraph"], text=True)
    # One colour for all rules, and no edge that a longer path implies.
    graph = re.sub(r'color = "[^"]*",', "", graph)
    reduced = subprocess.check_output(["tred"], input=graph, text=True)
    options = ["-Tpng", "-Gdpi=80", "-Granksep=0.25", "-Ncolor=#0072B2", "-Nheight=0.3"]
    subprocess.run(["dot", *options, "-o", HERE / "dag.png"], input=reduced, text=True, check=True)


if __name__ == "__main__":
    draw_result(Path(sys.argv[1] if sys.argv[1:] else "results"))
    draw_rules()
