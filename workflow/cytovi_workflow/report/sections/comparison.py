"""What the report says and shows of a comparison's tests."""

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.hierarchy import LEVEL
from cytovi_workflow.analyses.differential.results import Result
from cytovi_workflow.analyses.differential.sample_tests import POPULATION
from cytovi_workflow.analyses.differential.wording import spoken_factors
from cytovi_workflow.core.keys import CELL_TYPE, CLUSTER, LABEL, LINEAGE
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import comparison_figures as figures
from cytovi_workflow.report.sections.comparison_donors import donor_table, group_colours, hit_of
from cytovi_workflow.report.sections.comparison_findings import findings, spoken

REGRESSION = (
    "Abundance was tested on the log odds of a binomial model with a normal donor effect, and "
    "marker state on the mean transformed values, by precision-weighted regression with "
    "bias-reduced standard errors clustered by donor and limma's empirical Bayes moderation.",
    "Breslow NE, Clayton DG. Approximate inference in generalized linear mixed models. "
    "J Am Stat Assoc 88, 9-25 (1993).",
    "Bell RM, McCaffrey DF. Bias reduction in standard errors for linear regression with "
    "multi-stage samples. Surv Methodol 28, 169-181 (2002).",
    "Smyth GK. Linear models and empirical Bayes methods for assessing differential expression "
    "in microarray experiments. Stat Appl Genet Mol Biol 3, 3 (2004).",
)
COX = (
    "Each population's log odds, and each marker's mean transformed value in it, entered a Cox "
    "regression as a continuous variable, with Efron's method for ties and a Wald test.",
    "Cox DR. Regression models and life-tables. J R Stat Soc B 34, 187-220 (1972).",
)
MULTIPLICITY = (
    "The false discovery rate was controlled at {:g} over all levels of population at once by the "
    "weighted Benjamini-Hochberg procedure, in which a cluster weighed a quarter as much as a "
    "named type.",
    "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful "
    "approach to multiple testing. J R Stat Soc B 57, 289-300 (1995).",
    "Genovese CR, Roeder K, Wasserman L. False discovery control with p-value weighting. "
    "Biometrika 93, 509-524 (2006).",
)
EFFECTS = {"abundance": "log2 odds ratio", "state": "difference in mean transformed value"}
HAZARD = "log hazard ratio per standard deviation"
# In the page's tables. results/differential/ has every column.
SHOWN = [
    "name|level|population|marker|contrast",
    "(percent|mean)(_(test|reference)(_in_(test|reference))?)?",
    "donors.*",
    "effect|ci_low|ci_high|p|fdr",
    "imputed|fdr_any_group|p_proportional|explained_by|parent|(effect|fdr)_of_parent",
]


def _rows(result: Result, table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """The tests made at a level, under the names that figures show. Lineages join cell types."""
    levels = [LINEAGE, CELL_TYPE] if kind == CELL_TYPE else [kind]
    rows = table[table[LEVEL].isin(levels)].dropna(subset="p")
    rows = result.distinct(rows) if levels[1:] else rows
    nodes = rows.drop_duplicates([LEVEL, POPULATION])
    shown = {
        (row[LEVEL], row[POPULATION]): spoken(row).removeprefix("cells labelled ")
        for _, row in nodes.iterrows()
    }
    return rows.assign(name=[shown[key] for key in zip(rows[LEVEL], rows[POPULATION], strict=True)])


def show_donors(section: Section, result: Result, kind: str, what: str = "abundance") -> None:
    """The values behind the smallest p-values: Kaplan-Meier curves, or else a point per donor."""
    rows = _rows(result, getattr(result, what), kind)
    if rows.empty:
        return
    design = result.overall or result.designs[0]
    rows = rows.drop_duplicates(list(rows.columns.intersection([LEVEL, POPULATION, "marker"])))
    parts = [donor_table(result, design, row) for _, row in rows[: figures.MOST_PANELS].iterrows()]
    table = pd.concat(parts, ignore_index=True)
    shown = f"{what.title()} per {kind.replace('_', ' ')}, smallest p first"
    if design.survival:
        section.figure(
            f"kaplan_meier_{what}_{kind}",
            figures.kaplan_meier(table, result.comparison.time or ""),
            table,
            f"{shown}: Kaplan-Meier curves of donors above and below the median, with a tick where "
            "one is censored. The split only illustrates; the tests use the values themselves.",
        )
        return
    pairs = ", and a grey line joins a pair" * bool(design.pairing)
    unit = "% of events" if what == "abundance" else "mean transformed value"
    section.figure(
        f"{'frequencies' if what == 'abundance' else 'means'}_{kind}",
        figures.donor_values(
            table, design.factors, group_colours(result, design), unit, bool(design.pairing)
        ),
        table,
        f"{shown}. A point is a donor, a bar a mean{pairs}."
        + " The FDR is that of the contrast with the smallest p." * bool(result.designs[1:]),
    )


def show_volcano(section: Section, result: Result, kind: str, what: str) -> None:
    rows, fdr = _rows(result, getattr(result, what), kind), result.comparison.fdr
    if rows.empty:
        return
    effect = HAZARD if result.designs[0].survival else EFFECTS[what]
    section.figure(
        f"volcano_{what}_{kind}",
        figures.volcano(rows, effect, fdr),
        rows,
        f"Differences in {what} per {kind.replace('_', ' ')}. Coloured points pass FDR {fdr:g}."
        + (" Open points rest on imputed values." if np.any(rows.get("imputed")) else ""),
    )


def _show_tests(section: Section, result: Result, what: str) -> None:
    table, design = result.distinct(getattr(result, what)).dropna(subset="p"), result.designs[0]
    if table.empty:
        return
    shown = [name for part in SHOWN for name in table.filter(regex=f"^({part})$")]
    table = table[["name", *(name for name in shown if name != "name")]]
    table = table.assign(name=[spoken(row) for row in table[shown[:3]].to_dict("records")])
    effect = HAZARD if design.survival else EFFECTS[what]
    section.table(what, table, f"Tests of {what}, smallest p first. The effect is a {effect}.")


def _headings(result: Result) -> dict[str, str]:
    """An interaction's four groups by name. Those of a plain contrast can be read from its own."""
    design, roles = result.designs[0], ["reference", "test"]
    compared = [sides for sides in spoken_factors(design).values() if len(sides) == 2]
    if result.designs[1:] or len(compared) != 2:
        return {}
    return {
        f"{column}_{role}_in_{other_role}": f"{text} in {level}, {other}"
        for column, text in [("percent", "%"), ("mean", "Mean"), ("donors", "Donors")]
        for role, level in zip(roles, compared[0], strict=True)
        for other_role, other in zip(roles, compared[1], strict=True)
    }


def _cautions(result: Result) -> list[str]:
    found = []
    for what in ("abundance", "state"):
        table = result.distinct(getattr(result, what))
        if not table["p"].count():
            found.append(f"no population had enough cells and donors to test its {what}.")
        elif "p_proportional" in table:
            called = table[table["fdr"] <= result.comparison.fdr]
            if count := (called["p_proportional"] < 0.05).sum():
                found.append(
                    f"in {count} of the {len(called)} findings on {what} the hazard ratio changes "
                    "with time (p_proportional below 0.05), so read it as an average."
                )
    return found


def show_comparison(section: Section, name: str, result: Result) -> None:
    is_survival = bool(result.designs[0].survival)
    for text in repr(result).splitlines():
        section.note(text)
    method, *references = COX if is_survival else REGRESSION
    asked = result.comparison
    values = (
        "measured values, or imputed ones where a panel lacked the marker"
        if asked.test_imputed
        else "measured values, never corrected or imputed ones"
    )
    section.method(
        f"In the comparison '{name}', donors were the replicates. "
        + " ".join(design.sentence for design in result.designs[:3])
        + f" The tests used every event, and {values}. {method}",
        *references,
    )
    section.method(MULTIPLICITY[0].format(asked.fdr), *MULTIPLICITY[1:])
    section.contents.fdr, section.contents.headings = asked.fdr, _headings(result)
    with_hits = set()
    for finding in findings(result):
        section.finding("differences", finding.text)
        if finding.row is not None:
            section.contents.hits.append(hit_of(result, finding, finding.row))
            if "marker" in finding.row:
                with_hits.add(CELL_TYPE if finding.row[LEVEL] == LINEAGE else finding.row[LEVEL])
    for text in _cautions(result):
        section.caution(f"{name}: {text}")
    for what in EFFECTS:
        _show_tests(section, result, what)
    for kind in (kind for kind in (CELL_TYPE, CLUSTER, LABEL) if kind in result.summaries):
        show_donors(section, result, kind)
        if (is_survival and kind != LABEL) or kind in with_hits:
            show_donors(section, result, kind, "state")
        show_volcano(section, result, kind, "abundance")
        show_volcano(section, result, kind, "state")
