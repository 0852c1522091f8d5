"""What the report says of a mass cytometer's beads, barcodes and spillover."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm

from cytovi_workflow.core.errors import some
from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.mass import tables
from cytovi_workflow.ingest.mass.barcodes import WIDEST
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.style import GREY, OKABE_ITO, SEQUENTIAL, colours, panels, short

MOST_DRAWN, MOST_NAMED = 4, 10
UNSTEADY = 1.15
FEW_EVENTS, LOW_YIELD = 100, 0.5


def describe_beads(section: Section, records: qc.Records) -> None:
    if not (traced := tables.bead_traces(records)):
        return
    rows = [
        pd.DataFrame({"file": name} | own.model_dump(exclude={"beads"}))
        for name, (_, own) in traced.items()
    ]
    figure, both = panels(2, size=(3.8, 2.8))
    shades = colours(list(traced))
    for axes, stage in zip(both, ["before", "after"], strict=True):
        lines = [own[["time", stage]].to_numpy() for own in rows]
        axes.add_collection(LineCollection(lines, colors=list(shades.values()), linewidths=1))
        axes.set(title=stage.capitalize(), xlabel="share of the run's time", xlim=(0, 1))
        axes.set_ylim(0, 1.1 * max(own[["before", "after"]].max(axis=None) for own in rows))
    both[0].set_ylabel("beads' counts over the standard's")
    if len(traced) <= MOST_NAMED:
        handles = [both[0].plot([], color=shades[name], label=short(name))[0] for name in traced]
        figure.legend(handles=handles, loc="outside right upper", frameon=False)
    caption = "The median bead through each run, before and after normalisation. A line is a file."
    section.figure("beads", figure, pd.concat(rows), caption)

    table = tables.bead_table(records)
    section.table("bead_levels", table, "Each file's beads, over the standard's counts.")
    if len(done := table[table["normalised"] == "yes"]):
        section.method(
            f"Drift within and between {len(done)} files was evened out by their "
            f"{' and '.join(done['kind'].unique())} beads.",
            "Finck R et al. Normalization of mass cytometry data with bead standards. "
            "Cytometry A 2013. doi:10.1002/cyto.a.22271",
        )
    for kind, own in table.groupby("kind"):
        left = own[own["normalised"] != "yes"]
        usual = own["level_after"].median()
        is_off = np.abs(np.log(left["level_after"] / usual)) > np.log(UNSTEADY) / 2
        if len(odd := left[is_off | (left["highest"] > UNSTEADY * left["lowest"])]):
            section.caution(
                f"The {kind} beads of {some(odd['file'])} drift, or differ from other files', but "
                "these files were not normalised here. `transform: {normalise: true}` does so."
            )


def describe_barcodes(section: Section, records: qc.Records) -> None:
    if (table := tables.yield_table(records)).empty:
        return
    section.method(
        "Pooled files were debarcoded, with a separation cut-off found for each barcode.",
        "Zunder ER et al. Palladium-based mass tag cell barcoding with a doublet-filtering scheme "
        "and single-cell deconvolution algorithm. Nat Protoc 2015. doi:10.1038/nprot.2015.020",
    )
    coded = table[table["cutoff"].notna()]
    assigned = coded.groupby("file", sort=False)["percent_of_pool"].sum() / 100
    lost = table["events"].sum() - coded["events"].sum()
    section.finding(
        "dropped",
        f"Debarcoding left {lost:,} of {table['events'].sum():,} events unassigned: beads, debris "
        "and doublets of two samples.",
    )
    if len(low := assigned[assigned < LOW_YIELD]):
        section.caution(f"Under half of the events of {some(low.index)} have a clear barcode.")
    is_listed, is_few = coded["sample"] != "", coded["events"] < FEW_EVENTS
    if len(absent := coded.loc[is_listed & is_few, "sample"]):
        section.caution(f"Hardly any event has the barcode of {some(absent)}. Is it in the pool?")
    for file, own in coded[~is_listed & ~is_few].groupby("file")["barcode"]:
        section.caution(f"{file} has cells of {some(own, 20)}, which the sample sheet leaves out.")
    section.table("yields", table, "Events of each barcode. The cut-off is a ratio of counts.")

    pools = tables.pools(records)
    for number, name in enumerate(assigned.nsmallest(MOST_DRAWN).index, 1):
        own, codes = coded[coded["file"] == name], pools[name][0].barcodes
        figure, (bars, cuts) = panels(2, size=(3.6, 1 + 0.13 * len(own)))
        places = np.arange(len(own))
        bars.barh(places, own["events"], color=np.where(own["sample"] == "", GREY, OKABE_ITO[4]))
        labels = own["sample"].where(own["sample"] != "", own["barcode"])
        bars.set_yticks(places, list(map(short, labels)), fontsize=6)
        bars.set(xlabel="events assigned", ylim=(len(own) - 0.5, -0.5), title=short(name, 40))
        counts = np.array([code.separations for code in codes])
        shown = np.sqrt(counts / counts[:, 1:].max(initial=1))
        cuts.imshow(shown, "Blues", vmax=1, aspect="auto", extent=(0, WIDEST, len(own) - 0.5, -0.5))
        cuts.vlines(np.log(own["cutoff"]), places - 0.5, places + 0.5, OKABE_ITO[5])
        cuts.set_xticks(np.log([1, 10, 100, 1000]), ["1", "10", "100", "1000"])
        cuts.set(yticks=[], xlabel="dimmest channel in the code over brightest outside")
        caption = (
            "Each barcode's yield, grey if the sheet leaves it out, and its events' separation. "
            "Those left of the orange cut-off, mostly doublets, are unassigned."
        )
        section.figure(f"barcodes_{number}", figure, own, caption)


def describe_spillover(section: Section, records: qc.Records) -> None:
    used = [r for r in records.values() if r.technology == "cytof" and r.compensation[:4] == "from"]
    matrices = {record.matrix.name: record.matrix for record in used if record.matrix}
    if matrices:
        section.method(
            "Spillover between masses was removed by non-negative least squares.",
            "Chevrier S et al. Compensation of signal spillover in suspension and imaging mass "
            "cytometry. Cell Syst 2018. doi:10.1016/j.cels.2018.02.010",
        )
    for number, matrix in enumerate(list(matrices.values())[:MOST_DRAWN], 1):
        places, side = range(len(matrix.dyes)), 1.8 + 0.11 * len(matrix.dyes)
        percent = 100 * (np.array(matrix.spectra) - np.eye(len(places)))
        figure, (axes,) = panels(size=(side + 1, side))
        image = axes.imshow(np.ma.masked_equal(percent, 0), SEQUENTIAL, norm=LogNorm(0.05, 10))
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.5)
        names = [short(matrix.label(row)) for row in places]
        axes.set_yticks(places, names, fontsize=6)
        axes.set_xticks(places, names, fontsize=6, rotation=90)
        axes.set(ylabel="from", xlabel="into", title=short(matrix.name) * (len(matrices) > 1))
        figure.colorbar(image, label="spill (%)", shrink=0.6)
        header, *rows = matrix.rows()
        caption = "The share of each metal's counts that other masses get, from the single stains."
        section.figure(f"mass_spill_{number}", figure, pd.DataFrame(rows, columns=header), caption)
