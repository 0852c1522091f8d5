"""What the report says of the integration benchmark."""

import pandas as pd

from cytovi_workflow.benchmark.figures import SCIB_MEASURES, TITLES, bars, heatmap, titled
from cytovi_workflow.benchmark.inputs import labelled_rows
from cytovi_workflow.benchmark.plan import OURS, OWN_SCALING
from cytovi_workflow.core import keys
from cytovi_workflow.report.section import Section

WITH_LABELS = {name: title for name, title in SCIB_MEASURES.items() if name != "ilisi"}
WITHOUT_LABELS = {"ilisi": "iLISI", "kbet_all_cells": "kBET", "pcr_comparison": "PCR comparison"}
OTHERS = {
    "emd": "EMD between batches (lower is better)",
    "spread_ratio": "Spread, after / before",
    "seconds": "Seconds",
}
SCIB = "Luecken et al. (2022). Benchmarking atlas-level data integration in single-cell genomics. Nature Methods 19, 41-50."  # noqa: E501
SOURCES = {
    "harmony": "Korsunsky et al. (2019). Fast, sensitive and accurate integration of single-cell data with Harmony. Nature Methods 16, 1289-1296.",  # noqa: E501
    "cycombine": "Pedersen et al. (2022). cyCombine allows for robust integration of single-cell cytometry datasets within and across technologies. Nature Communications 13, 1698.",  # noqa: E501
    "cytonorm": "Van Gassen et al. (2020). CytoNorm: a normalization algorithm for cytometry data. Cytometry Part A 97, 268-278.",  # noqa: E501
    "fastmnn": "Haghverdi et al. (2018). Batch effects in single-cell RNA-sequencing data are corrected by matching mutual nearest neighbors. Nature Biotechnology 36, 421-427.",  # noqa: E501
    "mario": "Zhu et al. (2023). Robust single-cell matching and multimodal analysis using shared and distinct features. Nature Methods 20, 304-315.",  # noqa: E501
}
IMPLEMENTATIONS = {
    "cycombine": "cyCombine is this workflow's Python implementation.",
    "cytonorm": "CytoNorm is this workflow's Python implementation, fitted on the anchor samples, or on all cells of a batch that has none.",  # noqa: E501
    "fastmnn": "MNN is scranpy's correct_mnn, which is another algorithm than batchelor's FastMNN.",
}
OTHER_MIXING = "which is scIB's measure and on another scale than the mixing of neighbouring cells"
# What a change of seed can move a score by.
NOTICEABLE = 0.02
LARGE = 0.1


def note_failures(section: Section, table: pd.DataFrame) -> None:
    for row in table[table["status"] == "failed"].drop_duplicates("method").itertuples():
        section.note(f"{TITLES[row.method]} failed: {row.error}.")


def _verdict(section: Section, table: pd.DataFrame) -> None:
    own = table[table["scaling"] == OWN_SCALING]
    means = own.groupby("method", sort=False).mean(numeric_only=True)
    labelled = "total" in means
    measure, name = ("total", "scIB total") if labelled else ("ilisi", "Batch mixing (iLISI)")
    if OURS not in means.index:
        return
    scores = means[measure].sort_values(ascending=False)
    parts = " ({bio_conservation:.2f}; {batch_correction:.2f})" * labelled
    listed = ", ".join(
        f"{TITLES[method]} {value:.2f}{parts.format_map(means.loc[method])}"
        for method, value in scores.items()
    )
    kind = "with bio conservation and batch correction in brackets" if labelled else OTHER_MIXING
    section.finding("correction", f"{name}, {kind}, from 0 to 1, higher is better: {listed}.")
    if scores.iloc[0] - scores[OURS] > LARGE:
        section.caution(
            f"Batch effects may remain. {name} is {scores[OURS]:.2f} for CytoVI and "
            f"{scores.iloc[0]:.2f} for {TITLES[scores.index[0]]}: check for clusters of one batch."
        )
    if "uncorrected" not in means.index:
        return
    gain = means.loc[OURS] - means.loc["uncorrected"]
    if gain[measure] < -NOTICEABLE:
        section.caution(f"Correction did not help: {name} is lower than without it.")
    if labelled and gain["bio_conservation"] < -NOTICEABLE:
        section.caution(
            "The given labels are less well separated after correction: bio conservation is "
            f"{-gain['bio_conservation']:.2f} lower."
        )


def _with_scalings(table: pd.DataFrame) -> pd.DataFrame:
    scaling = (", " + table["scaling"].str.replace("_", " ")).replace(f", {OWN_SCALING}", "")
    return table.assign(method=titled(table)["method"] + scaling)


def describe(
    section: Section, table: pd.DataFrame, markers: pd.DataFrame, obs: pd.DataFrame
) -> None:
    """`obs` is that of the benchmark's cells."""
    note_failures(section, table)
    done = table[table["status"] == "ok"]
    if done.empty:
        return
    _verdict(section, done)
    if labelled := "total" in done:
        scored = obs[keys.BATCH].iloc[labelled_rows(obs)].nunique()
        section.note(
            f"Scored on the given labels, which no method saw, in {scored} of "
            f"{obs[keys.BATCH].nunique()} batches."
        )
    else:
        section.note(
            "Too few cells have a given label, so only batch mixing is scored. Mixing also rises "
            "when real differences between batches are erased."
        )
    for row in done[done["share_embedded"] < 1].drop_duplicates("method").itertuples():
        section.note(
            f"{TITLES[row.method]} matched {row.share_embedded:.0%} of the cells. The others were "
            "placed by the projection that it fitted, so all methods are scored on the same cells."
        )

    peers = [name for name in done["method"].unique() if name != OURS]
    section.method(
        f"Integration was scored with the {'' if labelled else 'label-free '}scIB metrics, as "
        f"implemented in scib-metrics, on {done['cells_scored'].max():,.0f} cells"
        + (f" (comparators: {', '.join(TITLES[name] for name in peers)})." if peers else ".")
        + "".join(f" {IMPLEMENTATIONS[name]}" for name in peers if name in IMPLEMENTATIONS),
        SCIB,
        *(SOURCES[name] for name in peers if name in SOURCES),
    )
    measures = (WITH_LABELS if labelled else WITHOUT_LABELS) | OTHERS
    section.figure(
        "integration",
        bars(_with_scalings(done), "method", measures),
        table,
        "Raw integration metrics; higher is better in the top row. Bars are means over seeds. "
        "CytoVI's seconds are for the whole subsample, and the others' for the benchmark's cells.",
    )
    if len(markers) and markers["emd"].notna().any():
        section.figure(
            "marker_distances",
            heatmap(_with_scalings(markers), "method", "marker", "emd", "EMD (s.d.)"),
            markers,
            "Earth mover's distance between batches, in standard deviations, for the shared "
            "markers (at most 40) on which batches differ most.",
        )
