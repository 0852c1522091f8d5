"""What the report says and shows of a comparison's tests."""

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.design import Design
from cytovi_workflow.config.differential import Comparison
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections import comparison_figures as figures

NAMED = 5
REFERENCES = [
    "Breslow NE, Clayton DG. Approximate inference in generalized linear mixed models. "
    "J Am Stat Assoc 88, 9-25 (1993).",
    "Smyth GK. Linear models and empirical Bayes methods for assessing differential expression "
    "in microarray experiments. Stat Appl Genet Mol Biol 3, 3 (2004).",
]


def direction(design: Design) -> str:
    """The contrast in words: who is compared, which way, and adjusted for what."""
    donors = np.array(design.donor)[design.first_files]
    adjusted = f"; adjusted for {', '.join(design.terms)}" if design.terms else ""
    if not design.groups:
        return f"Effects are {design.name}, in {len(set(donors))} donors{adjusted}."
    sizes = [len(set(donors[design.group == side])) for side in (0, 1)]
    return (
        f"A positive effect is higher in {design.groups[1]} ({sizes[1]} donors) than in "
        f"{design.groups[0]} ({sizes[0]} donors){adjusted}."
    )


def describe_methods(section: Section, name: str, designs: list[Design]) -> None:
    for design in designs:
        for text in [direction(design), *design.notes]:
            section.note(text)
    terms = ", ".join(dict.fromkeys(term for design in designs for term in design.terms))
    section.method(
        f"For the comparison '{name}', all events of a donor were pooled. Abundance was tested by "
        "a binomial model with a normal donor effect, and marker state by weighted regression of "
        f"the donors' mean transformed values{f', adjusting for {terms}' if terms else ''}. "
        "Variances were moderated by empirical Bayes, and the false discovery rate was controlled "
        "by the Benjamini-Hochberg procedure.",
        *REFERENCES,
    )


def donor_frequencies(design: Design, summary: Summary, kind: str) -> pd.DataFrame:
    """One row per unit of the design and group of cells."""
    files, events = design.first_files, design.total(summary.events)
    units = pd.DataFrame(
        {
            "donor": np.array(design.donor)[files],
            "group": np.array(design.groups)[design.group]
            if design.groups
            else design.matrices(summary.events)[0][:, 0],
            "pair": np.array(design.pair)[files] if design.pair else None,
            "all_events": events.astype(int),
        }
    )
    counts = pd.DataFrame(design.total(summary.counts).astype(int), columns=summary.groups)
    counts = counts.iloc[np.argsort(design.group, kind="stable")].rename_axis(columns=kind)
    table = units.join(counts.stack().reset_index(kind, name="events"), how="right")
    table = table[table["all_events"] > 0].reset_index(drop=True)
    return table.assign(percent=100 * table["events"] / table["all_events"])


def _finding(name: str, what: str, table: pd.DataFrame, names: list[str], fdr: float) -> str:
    called = table[table["fdr"] <= fdr]
    several = table["contrast"].nunique() > 1
    top = [
        f"{' in '.join(map(figures.spoken, row[names[::-1]]))} "
        f"({'higher' if row['effect'] > 0 else 'lower'}"
        f"{', ' + row['contrast'] if several else ''})"
        for _, row in called.head(NAMED).iterrows()
    ]
    title = name if several else f"{name} ({table['contrast'].iloc[0]})"
    text = f"{title}: {len(called)} of {table['p'].count()} tests of {what} pass FDR {fdr:g}"
    return f"{text}{', led by ' if len(called) > NAMED else ': ' if top else ''}{'; '.join(top)}."


def show_tests(
    section: Section,
    name: str,
    comparison: Comparison,
    kind: str,
    frequencies: pd.DataFrame,
    abundance: pd.DataFrame,
    state: pd.DataFrame,
    palette: dict[str, str],
) -> None:
    """`kind` is the column that names the groups of cells."""
    words, fdr = kind.replace("_", " "), comparison.fdr
    order = list(abundance[kind].unique())
    if order:
        section.figure(
            f"frequencies_{kind}",
            figures.frequencies(frequencies, kind, order, comparison.column, palette),
            frequencies,
            f"Frequency of each {words}, smallest p first (at most {figures.MOST_PANELS}). A point "
            "is a donor, a bar a median, and a line joins a pair.",
        )
    for what, table, names, effect in [
        ("abundance", abundance, [kind], "log2 odds ratio"),
        ("state", state, [kind, "marker"], "difference in mean transformed value"),
    ]:
        if not table["p"].count():
            section.caution(f"{name}: no {words} had enough cells and donors to test its {what}.")
            continue
        section.finding("differences", _finding(name, f"{what} per {words}", table, names, fdr))
        section.figure(
            f"volcano_{what}_{kind}",
            figures.volcano(table, names, effect, fdr),
            table,
            f"Differences in {what} per {words}. Coloured points pass FDR {fdr:g}."
            + (" Open points rest on imputed values." if np.any(table.get("imputed")) else ""),
        )
