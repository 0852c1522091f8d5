"""What the report says and shows of a comparison's tests."""

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.hierarchy import LEVEL
from cytovi_workflow.analyses.differential.results import Result
from cytovi_workflow.analyses.differential.sample_tests import POPULATION
from cytovi_workflow.core.keys import CELL_TYPE, CLUSTER, LABEL, LINEAGE
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import comparison_figures as figures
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
    "The false discovery rate was controlled over all levels of population at once by the weighted "
    "Benjamini-Hochberg procedure, in which a cluster weighed a quarter as much as a named type.",
    "Genovese CR, Roeder K, Wasserman L. False discovery control with p-value weighting. "
    "Biometrika 93, 509-524 (2006).",
)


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


def _donors(result: Result, rows: pd.DataFrame) -> pd.DataFrame:
    """One row per unit of the design and each of the first populations or markers in `rows`."""
    design, parts = result.overall or result.designs[0], []
    units = pd.DataFrame({"donor": design.donor, "block": design.block})
    if design.survival:
        units = units.assign(time=design.survival.time, event=design.survival.event.astype(int))
    if design.groups:
        units["group"] = pd.Categorical.from_codes(design.group, design.groups)
    if design.slope is not None:
        units["slope"] = design.slope
    keys = rows.columns.intersection([LEVEL, POPULATION, "marker"])
    for _, row in rows.drop_duplicates(list(keys)).head(figures.MOST_PANELS).iterrows():
        summary = result.summaries[row[LEVEL]]
        group = list(summary.groups).index(row[POPULATION])
        cells, name = summary.counts[:, group], row["name"]
        above, below, fewest = 100 * cells, summary.events, 1
        if "marker" in row:
            marker = list(summary.markers).index(row["marker"])
            has = summary.measured[:, marker] | result.comparison.test_imputed
            above, below = summary.sums[:, group, marker] * has, cells * has
            name, fewest = f"{row['marker']} in {name}", result.comparison.min_cells
        events = design.total(below)
        values = design.total(above) / np.maximum(events, 1)
        own = units.assign(name=name, value=values, of_events=events.astype(int))
        parts.append(own[(events >= fewest) & (design.group >= 0)])
    return pd.concat(parts, ignore_index=True)


def show_donors(section: Section, result: Result, kind: str, what: str = "abundance") -> None:
    """The values behind the smallest p-values: Kaplan-Meier curves, or else a point per donor."""
    rows = _rows(result, getattr(result, what), kind)
    if rows.empty:
        return
    table, design = _donors(result, rows), result.overall or result.designs[0]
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
    unit = "% of events" if what == "abundance" else "mean transformed value"
    section.figure(
        f"{'frequencies' if what == 'abundance' else 'means'}_{kind}",
        figures.donor_values(table, design.factors, unit, bool(design.pairing)),
        table,
        f"{shown}. A point is a donor, a bar a median, and a grey line joins a pair.",
    )


def show_volcano(section: Section, result: Result, kind: str, what: str) -> None:
    rows, fdr = _rows(result, getattr(result, what), kind), result.comparison.fdr
    if rows.empty:
        return
    effect = "log2 odds ratio" if what == "abundance" else "difference in mean transformed value"
    if result.designs[0].survival:
        effect = "log hazard ratio per standard deviation"
    section.figure(
        f"volcano_{what}_{kind}",
        figures.volcano(rows, effect, fdr),
        rows,
        f"Differences in {what} per {kind.replace('_', ' ')}. Coloured points pass FDR {fdr:g}."
        + (" Open points rest on imputed values." if np.any(rows.get("imputed")) else ""),
    )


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
    section.method(
        f"In the comparison '{name}', donors were the replicates. "
        + " ".join(design.sentence for design in result.designs[:3])
        + f" {method} {MULTIPLICITY[0]}",
        *references,
        MULTIPLICITY[1],
    )
    for text in findings(result):
        section.finding("differences", f"{name}: {text}")
    for text in _cautions(result):
        section.caution(f"{name}: {text}")
    kinds = [kind for kind in (CELL_TYPE, CLUSTER, LABEL) if kind in result.summaries]
    for kind in kinds:
        show_donors(section, result, kind)
        show_volcano(section, result, kind, "abundance")
        show_volcano(section, result, kind, "state")
        if is_survival and kind != LABEL:
            show_donors(section, result, kind, "state")
