"""Whether the correction can be trusted: what survived it, and whether replicates agree."""

import numpy as np
import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import some
from cytovi_workflow.model.correction.signal import FAILED_IN, SILENT_IN
from cytovi_workflow.report.cells import PlottedCells
from cytovi_workflow.report.plots import heatmap
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.distances import percentiles

GROUP = [keys.BATCH, keys.PANEL]
FEWEST_CELLS = 30
# In a marker's s.d.: samples that differ by less have nothing to lose.
REAL_DIFFERENCE = 0.25
LEAST_KEPT = 0.5
# Moved far is this many times the usual distance, and in some marker this many s.d.
FAR = (3, 0.75)
FEWEST_PEERS = 3
# In s.d., beyond what drawing the cells alone would leave between two runs.
DISAGREEING = 0.25
MOST_CLUSTERS, MOST_MARKERS = 60, 70


def _cluster_means(cells: PlottedCells) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Before and after, per sample and cluster with enough cells, each in its marker's s.d."""
    by, found = [cells.obs[name].array for name in (*GROUP, keys.SAMPLE, keys.CLUSTER)], []
    for values in (cells.before, np.where(cells.measured, cells.after, np.nan)):
        grouped = pd.DataFrame(values, columns=cells.markers).groupby(by, observed=True)
        means = grouped.mean()[grouped.size() >= FEWEST_CELLS]
        found.append(means.rename_axis([*GROUP, keys.SAMPLE, keys.CLUSTER]))
    return found[0], found[1]


def _spreads(cells: PlottedCells, values: np.ndarray, index: pd.Index) -> np.ndarray:
    """Each marker's s.d. in the batch of each row of `index`."""
    by = [cells.obs[name].array for name in GROUP]
    spreads = pd.DataFrame(values).groupby(by, observed=True).std()
    return spreads.where(spreads > 0).loc[index.droplevel([keys.SAMPLE, keys.CLUSTER])].to_numpy()


def differences_kept(cells: PlottedCells) -> pd.DataFrame:
    """Per cluster and marker, how samples of one batch differ, and the share that is left after.

    Both are in the batch's own s.d., so that dimming a whole batch loses nothing.
    """
    means, within = _cluster_means(cells), [*GROUP, keys.CLUSTER]
    before, after = (
        (table - table.groupby(within, observed=True).transform("mean"))
        / _spreads(cells, values, table.index)
        for table, values in zip(means, (cells.before, cells.after), strict=True)
    )
    has_peers = before.groupby(within, observed=True).transform("size") > 1
    squares, products = (
        (before * other)[has_peers].groupby(keys.CLUSTER, observed=True).mean().stack()
        for other in (before, after.fillna(0))
    )
    table = pd.DataFrame({"difference": squares**0.5, "kept": products / squares}).dropna()
    lost = (table["difference"] > REAL_DIFFERENCE) & (table["kept"] < LEAST_KEPT)
    table["flag"] = np.where(lost, "lost", "")
    return table.rename_axis([keys.CLUSTER, "marker"]).reset_index()


def furthest_moves(cells: PlottedCells) -> pd.DataFrame:
    """Per sample, the cluster whose cells moved furthest, beside the usual move in its batch."""
    before, after = _cluster_means(cells)
    moves = ((after - before) / np.nanstd(cells.after, axis=0).clip(1e-6)).dropna(how="all")
    table = moves.index.to_frame(index=False).assign(
        distance=np.sqrt(np.square(moves).mean(axis=1)).to_numpy(),
        marker=moves.abs().idxmax(axis=1).to_numpy(),
        marker_move=moves.abs().max(axis=1).to_numpy(),
    )
    batch = table.groupby(GROUP, observed=True)
    usual = batch["distance"].transform("median")
    has_peers = batch[keys.SAMPLE].transform("nunique") >= FEWEST_PEERS
    table["usual"] = usual.where(has_peers, usual.clip(lower=table["distance"].median()))
    is_far = (table["distance"] > FAR[0] * table["usual"]) & (table["marker_move"] > FAR[1])
    table["flag"] = np.where(is_far, "moved far", "")
    return table.sort_values(["flag", "distance"], ascending=False).drop_duplicates(keys.SAMPLE)


def describe_overcorrection(section: Section, cells: PlottedCells) -> None:
    if not np.any(cells.after != cells.before, where=cells.measured):
        return
    kept, moves = differences_kept(cells), furthest_moves(cells)
    if kept.empty:
        section.note(
            "No batch has two samples to compare, so no differences within one are checked."
        )
    else:
        share = np.average(kept["kept"], weights=kept["difference"] ** 2)
        section.finding(
            "correction",
            f"Correction kept {share:.0%} of the differences between samples of the same batch.",
        )
        if len(lost := kept[kept["flag"] != ""]):
            places = [f"{row.marker} in cluster {row.cluster}" for row in lost.itertuples()]
            section.caution(
                "Overcorrection: less than half of the differences between samples of one batch "
                f"survived for {some(places, 6)}. Read those from the measured values."
            )
        _show_kept(section, kept)
    if len(far := moves[moves["flag"] != ""]):
        places = [f"{row.sample} (cluster {row.cluster}, {row.marker})" for row in far.itertuples()]
        section.caution(
            f"Possible overcorrection: cells were moved unusually far in {some(places, 6)}."
        )
    section.table(
        "moves",
        moves.round(3),
        "Per sample, the cluster that correction moved furthest: the distance in s.d. per marker, "
        "the marker that moved most, and the usual distance in its batch.",
    )


def _show_kept(section: Section, kept: pd.DataFrame) -> None:
    table = kept.set_index([keys.CLUSTER, "marker"])
    lost = (1 - table["kept"]).clip(0, 1).where(table["difference"] > REAL_DIFFERENCE / 2, 0)
    shown = lost.unstack()
    shown = shown.loc[
        shown.index.isin(shown.max(axis=1).nlargest(MOST_CLUSTERS).index),
        shown.columns.isin(shown.max().nlargest(MOST_MARKERS).index),
    ]
    flags = (table["flag"] != "").unstack(fill_value=False).loc[shown.index, shown.columns]
    figure = heatmap(shown.rename(index=str), "share lost", flags.to_numpy())
    section.figure(
        "differences_kept",
        figure,
        kept.round(3),
        "Per cluster and marker, the share of the differences between samples of one batch that "
        "correction removed; 0 where they hardly differed. A dot marks the loss of over half of a "
        "large difference.",
    )


def replicate_distances(cells: PlottedCells) -> pd.DataFrame:
    """Per anchor and marker, the mean Wasserstein distance between its runs, in s.d."""
    anchor = cells.obs[keys.ANCHOR].astype(object).fillna("").astype(str).str.casefold().to_numpy()
    samples, tables = cells.rows_by(keys.SAMPLE).values(), []
    for name in np.setdiff1d(pd.unique(anchor), [""]):
        runs = [rows for rows in samples if anchor[rows[0]] == name]
        if cells.obs[keys.BATCH].iloc[[rows[0] for rows in runs]].nunique() < 2:
            continue
        table = pd.DataFrame({keys.ANCHOR: cells.obs[keys.ANCHOR].iloc[runs[0][0]]}, cells.markers)
        for stage, values in {"before": cells.before, "after": cells.after}.items():
            for marker, curves in zip(cells.markers, percentiles(values, runs, cells), strict=True):
                if len(curves := curves[~np.isnan(curves[:, 0])]) > 1 and curves.std():
                    gaps = np.abs(curves[:, None] - curves).mean(axis=2).sum()
                    table.loc[marker, stage] = (
                        gaps / (len(curves) ** 2 - len(curves)) / curves.std()
                    )
        # What two draws from one normal distribution differ by.
        table["sampling"] = 1.8 * np.mean([len(rows) ** -0.5 for rows in runs])
        tables.append(table.rename_axis("marker").reset_index())
    columns = [keys.ANCHOR, "marker", "before", "after", "sampling"]
    return pd.concat([pd.DataFrame(), *tables]).reindex(columns=columns).dropna()


def describe_anchors(section: Section, cells: PlottedCells) -> None:
    if keys.ANCHOR not in cells.obs:
        return
    if (table := replicate_distances(cells)).empty:
        section.caution("No anchor has enough cells in two batches, so none could be compared.")
        return
    table["flag"] = np.where(table["after"] > table["sampling"] + DISAGREEING, "disagrees", "")
    section.method("Anchor samples, one specimen run in several batches, guided the correction.")
    section.finding(
        "correction",
        f"Replicate agreement: the distance between the runs of an anchor went from "
        f"{table['before'].mean():.2f} to {table['after'].mean():.2f} s.d. per marker; drawing the "
        f"cells alone gives about {table['sampling'].mean():.2f}.",
    )
    if len(apart := table[table["flag"] != ""]):
        places = [f"{row.marker} of {row.anchor}" for row in apart.itertuples()]
        section.caution(
            f"Runs of an anchor still disagree after correction: {some(places, 8)}. Check that "
            "they are one specimen."
        )
    anchored = cells.obs[keys.BATCH][cells.obs[keys.ANCHOR].isin(table[keys.ANCHOR])]
    if lacking := sorted(set(cells.obs[keys.BATCH]) - set(anchored)):
        section.note(f"These batches have no anchor that links them to another: {some(lacking)}.")
    section.table(
        "anchors",
        table.sort_values(["flag", "after"], ascending=False).round(3),
        "Mean Wasserstein distance between two runs of an anchor, in the marker's s.d. The "
        "correction was fitted to these samples, so others may agree less well.",
    )


def describe_signal(section: Section, var: pd.DataFrame) -> None:
    texts = {
        FAILED_IN: "A stain failed, so the marker counts as not measured and is imputed: {}.",
        SILENT_IN: "No signal in a batch, unlike in others, and correction adds none: {}. Do not "
        "compare those batches on that marker.",
    }
    for column, text in texts.items():
        if column in var:
            places = [f"{marker} in {names}" for marker, names in var[column].items() if names]
            section.caution(text.format(some(places, 8)))
