"""The report's section on what was read and what was removed."""

from collections import defaultdict

import pandas as pd

from cytovi_workflow.core.errors import some
from cytovi_workflow.ingest import qc
from cytovi_workflow.ingest.transforms import Description, describe
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import input_figures as figures

HEAVY_LOSS = 0.3
FEW_EVENTS = 100
CHOSEN_BY_USER = ("gate on", "workspace population", "population")
REMOVES = {
    "non-finite": "events with non-finite values",
    "saturated": "stray events at the top of a marker's range",
    "unstable": "periods of unstable flow rate or signal",
    "beads": "beads",
    "no DNA": "events without DNA signal",
    "debris": "debris",
    "doublets": "doublets",
    "dead": "dead cells",
}


def describe_cleaning(section: Section, records: qc.Records) -> None:
    samples, steps = qc.sample_table(records), qc.step_table(records)
    total, kept = samples["events_in_file"].sum(), samples["events_kept"].sum()
    removed = steps.groupby("step", sort=False)["removed"].sum()
    parts = ", ".join(f"{step} {count:,}" for step, count in removed.items() if count)
    section.finding(
        "dropped",
        f"Cleaning removed {total - kept:,} of {total:,} events ({1 - kept / total:.1%}): {parts}."
        if parts
        else f"Cleaning removed none of the {total:,} events.",
    )
    # Many a good flow file is a third debris, so that has a bound of its own.
    debris = steps[steps["step"] == "debris"]
    if len(dirty := debris.loc[debris["removed"] > debris["events_out"], "sample"]):
        section.caution(f"Most events of {some(dirty)} were removed as debris.")
    automatic = steps[~steps["step"].str.startswith((*CHOSEN_BY_USER, "debris"))]
    lost = automatic.groupby("sample")["removed"].sum() / steps.groupby("sample")["events_in"].max()
    if len(heavy := lost[lost > HEAVY_LOSS].index):
        section.caution(f"Cleaning removed over {HEAVY_LOSS:.0%} of the events of {some(heavy)}.")
    if len(small := samples.loc[samples["events_kept"] < FEW_EVENTS, "sample"]):
        section.caution(f"Fewer than {FEW_EVENTS} events are left in {some(small)}.")
    by_note = defaultdict(list)
    for name, record in records.items():
        for note in record.notes:
            by_note[note].append(name)
    for note, names in by_note.items():
        section.caution(f"{some(names, 3)}: {note}")

    done = [REMOVES.get(step, f"events outside the {step}") for step in removed.index]
    section.method(
        f"Each file was cleaned by removing, where it had the channels, {', '.join(done)}."
    )
    section.table("samples", samples.drop(columns="notes"), "Each file, and the events kept of it.")
    which = f" The {figures.MOST_SAMPLES} samples that lost most." * (
        len(records) > figures.MOST_SAMPLES
    )
    if parts:
        section.figure("removed", *figures.losses(steps), f"Events removed by each step.{which}")
    for number, (step, count) in enumerate(removed.items(), 1):
        by_sample = {name: s for name, r in records.items() for s in r.steps if s.name == step}
        if count:
            caption = (
                f"Step '{step}': events kept (grey) and removed (orange), on a square-root scale."
            )
            section.figure(f"step_{number}", *figures.step_ridges(by_sample), caption + which)


def describe_channels(section: Section, records: qc.Records) -> None:
    samples, channels = qc.sample_table(records), qc.channel_table(records)
    for how, names in samples.groupby("compensation")["sample"]:
        files = f"{len(names)} of {len(samples)} files"
        section.note(f"Compensation of {files}: {how.replace('none:', 'none;')}.")
        if how.startswith("from"):
            section.method(f"A spillover matrix {how} was used to compensate {files}.")
        elif how.startswith("unmixed"):
            section.method(
                f"The detectors of {files} were {how}, by least squares in which each detector "
                "was weighted by its noise, where that was known."
            )
        elif "no matrix" in how and any(
            channel.role == "marker" and channel.transform["method"] != "none"
            for channel in records[names.iloc[0]].channels
        ):
            section.caution(
                f"{some(names, 3)} had no spillover matrix and were taken as compensated."
            )

    used: dict[str, list[Description]] = defaultdict(list)
    for record in records.values():
        used[record.technology] += [c.transform for c in record.channels if c.role == "marker"]
    for technology, transforms in used.items():
        cofactors = sorted({one["cofactor"] for one in transforms if "cofactor" in one})
        is_varied = len(cofactors) > 1
        scales = {describe(one) for one in transforms if not (is_varied and "cofactor" in one)}
        if is_varied:
            span = f"from {cofactors[0]:g} to {cofactors[-1]:g}"
            scales.add(f"arcsinh, with a cofactor for each marker ({span})")
        section.method(f"The transform of {technology} markers was {' or '.join(sorted(scales))}.")

    left_out = channels[channels["role"].isin(["ignore", "unusable"])]
    if len(left_out):
        section.finding("dropped", f"Channels left out: {some(left_out['marker'], 12)}.")
    if len(twice := channels.loc[channels["note"].str.startswith("another channel"), "marker"]):
        section.caution(f"Channels that share a marker's name were kept apart as {some(twice)}.")
    if (channels["note"] == "named after its detector").any():
        section.caution("Some files name no markers, so their channels were matched by detector.")
    distinct = channels.drop(columns="sample").value_counts(sort=False, dropna=False)
    section.table(
        "channels",
        distinct.rename("samples").reset_index(),
        "What each channel was taken to be. The marker sheet overrides it.",
    )


def describe_gates(section: Section, gates: pd.DataFrame, names: list[str]) -> None:
    section.method(
        "Gates were read from a FlowJo workspace with FlowKit.",
        "White S et al. FlowKit. Front Immunol 2021. doi:10.3389/fimmu.2021.768541",
    )
    section.table("gates", gates, "Events in each gate before cleaning, here and in FlowJo.")
    ours, theirs = gates["events"].astype(float), gates["flowjo_events"].astype(float)
    differs = (theirs >= FEW_EVENTS) & ((ours - theirs).abs() > 0.01 * theirs)
    if differs.any():
        populations = some(gates.loc[differs, "population"])
        section.caution(f"Counts differ from FlowJo's by over 1% in {populations}.")
    for problem, populations in gates[gates["problem"] != ""].groupby("problem")["population"]:
        section.caution(f"The workspace's {some(populations, 3)} could not be used: {problem}.")
    if absent := sorted(set(names) - set(gates["sample"])):
        section.finding("dropped", f"The workspace has no gates for {some(absent)}.")
