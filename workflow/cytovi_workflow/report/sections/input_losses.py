"""The summary's sentences on cleaning that could change an answer."""

import pandas as pd

from cytovi_workflow.core.errors import some
from cytovi_workflow.ingest.cleaning import losses
from cytovi_workflow.ingest.qc import Records
from cytovi_workflow.report.section import Section

MOST_MARKERS = 3


def describe_unequal_losses(section: Section, steps: pd.DataFrame, groups: losses.Groups) -> None:
    unequal = losses.between_groups(steps, groups)
    for row in unequal.drop_duplicates(["step", "column", "most", "least"]).to_dict("records"):
        section.caution(
            f"The cleaning step '{row['step']}' removed {row['most_share']:.1%} of the events "
            f"where {row['column']} is {row['most']}, but {row['least_share']:.1%} where it is "
            f"{row['least']}. That can cause or hide differences in '{row['comparison']}'."
        )
    if len(unequal):
        section.table("unequal_losses", unequal, "Steps whose losses differ between groups.")
    else:
        section.note("No cleaning step removed clearly more of one compared group than of another.")


def describe_losses(section: Section, records: Records) -> None:
    chosen = losses.on_populations(records)
    chosen = chosen[~chosen["step"].str.startswith(("gate on", *losses.SELECTIONS))]
    for step, rows in chosen.groupby("step", sort=False):
        general = rows[rows["sample"] == ""]
        where = "" if len(general) else f" in {some(rows['sample'], 3)}"
        worst = (general if len(general) else rows).drop_duplicates("marker").head(MOST_MARKERS)
        cells = ", ".join(
            f"{share:.0%} of those bright in {marker}"
            for marker, share in zip(worst["marker"], worst["share"], strict=True)
        )
        section.caution(
            f"The cleaning step '{step}' fell on some cells more than on others{where}: it removed "
            f"{cells}, against {worst['others_share'].iloc[0]:.1%} of the other events."
        )
    if len(chosen):
        caption = "Steps that fell on the cells of one marker, in the cohort or in one sample."
        section.table("population_losses", chosen, caption)

    if names := losses.without_live_cells(records):
        section.caution(
            f"The dimmest cells of {some(names)} have as much viability dye as dead cells have in "
            "other samples. They were kept: either the stain was stronger, or all are dead."
        )
