"""What the report says of the imputation benchmark."""

import pandas as pd

from cytovi_workflow.benchmark.figures import TITLES, bars, lines, titled
from cytovi_workflow.benchmark.integration_report import note_failures
from cytovi_workflow.benchmark.plan import OURS
from cytovi_workflow.report.section import Section

MEASURES = {
    "pearson": "Pearson's r",
    "spearman": "Spearman's rho",
    "positivity_accuracy": "Positivity called correctly",
    "rmse": "RMSE (lower is better)",
    "wasserstein": "Wasserstein (lower is better)",
    "seconds": "Seconds",
}
SPLITS = {
    "samples": "hidden in alternate samples (in half of the cells, where too few samples had them)",
    "cells": "hidden one at a time in half of the cells",
}


def describe(
    section: Section, table: pd.DataFrame, bins: pd.DataFrame | None, split: str, lacking: list[str]
) -> None:
    """`lacking` has the markers that the cohort's own panels lack."""
    note_failures(section, table)
    done = table[table["status"] == "ok"]
    if "pearson" not in done:
        return
    means = done.groupby("method", sort=False).mean(numeric_only=True)
    shares = table.groupby("method")["share_imputed"].mean()
    listed = ", ".join(
        f"{TITLES[name]} {r:.2f}"
        + f" (on {shares[name]:.0%} of values)" * int(shares[name] < 0.995)
        for name, r in means["pearson"].dropna().items()
    )
    markers = done["marker"].unique()
    result = f"Imputation of {len(markers)} hidden markers, mean Pearson's r: {listed}."
    if lacking and not set(markers) <= set(lacking):
        section.note(f"{result} Markers that every panel has can be easier than those imputed.")
    else:
        section.finding("other", result)
    section.method(
        f"To test imputation, {', '.join(markers)} were {SPLITS[split]}, imputed from the rest "
        f"({', '.join(TITLES[name] for name in means.index)}) and compared with their measurements."
    )
    section.figure(
        "imputation",
        bars(titled(done), "method", MEASURES),
        table,
        "Imputed against measured values. Dots are markers and seeds; errors are shares of a "
        "marker's range.",
    )
    if bins is None:
        return
    coverage = means.loc[OURS, "coverage_90"]
    say = section.caution if coverage < 0.8 else section.note
    say(f"The 90% intervals of imputed values held {coverage:.0%} of hidden measurements.")
    figure = lines(bins, "imputed_sd", {"rmse": "Error (RMSE)"}, "marker", xlabel="Imputed s.d.")
    figure.axes[0].axline((0, 0), slope=1, color="black", linewidth=0.6, linestyle=":")
    section.figure(
        "uncertainty",
        figure,
        bins,
        "Error against stated uncertainty, by tenths of the imputed values, as shares of a "
        "marker's range. On the dotted line the uncertainty is the right size.",
    )
