"""The headings that the page gives to columns. The TSV files keep the columns' own names."""

from collections.abc import Mapping, Sequence

SIDED = {
    "percent_{}": "% in {}",
    "percent_{}_of_parent": "% of parent in {}",
    "mean_{}": "Mean in {}",
    "donors_{}": "Donors in {}",
}
KNOWN = {
    "p": "p",
    "fdr": "FDR",
    "ci_low": "95% CI from",
    "ci_high": "95% CI to",
    "p_mannwhitney": "p, Mann-Whitney",
    "fdr_mannwhitney": "FDR, Mann-Whitney",
    "p_any_group": "p, any group",
    "fdr_any_group": "FDR, any group",
    "p_proportional": "p, constant hazard ratio",
    "effect_of_parent": "Effect within parent",
    "ci_low_of_parent": "95% CI within parent, from",
    "ci_high_of_parent": "95% CI within parent, to",
    "p_of_parent": "p within parent",
    "fdr_of_parent": "FDR within parent",
    "percent": "% of cells",
    "percent_of_parent": "% of parent",
    "n_events": "Events",
    "of_events": "Events counted",
    "cell_type_confidence": "Confidence in the cell type",
    "ontology": "Cell Ontology",
    "bio_conservation": "Biology kept",
    "peak_mb": "Peak memory, MB",
    "coverage_90": "Coverage of the 90% interval",
    "pearson": "Pearson's r",
    "spearman": "Spearman's rho",
}
SPELLED = {
    word.lower(): word
    for word in [
        *("DA", "UMAP", "PC1", "PC2", "ELBO", "KL", "EMD", "RMSE", "ICC", "ARI", "NMI", "PCR"),
        *("BRAS", "kBET", "iLISI", "cLISI", "F1", "AUC", "SD", "RNA", "DNA"),
    ]
}


def heading(column: str) -> str:
    """A name with capitals of its own, such as a marker's, is left as it is."""
    if column in KNOWN or not column.islower():
        return KNOWN.get(column, column)
    first, *rest = column.split("_")
    return " ".join([SPELLED.get(first, first.capitalize()), *(SPELLED.get(w, w) for w in rest)])


def headings(rows: Sequence[Sequence[str]], given: Mapping[str, str]) -> list[str]:
    """For the first of `rows`. A table of one contrast, `A vs B`, names its groups."""
    columns, sides = rows[0], ["test group", "reference group"]
    if "contrast" in columns:
        at = columns.index("contrast")
        contrasts = [name.split(" vs ") for name in {row[at] for row in rows[1:]}]
        if len(contrasts) == 1 and len(contrasts[0]) == 2:
            sides = contrasts[0]
    named = {
        column.format(role): text.format(side)
        for column, text in SIDED.items()
        for role, side in zip(["test", "reference"], sides, strict=True)
    }
    return [given.get(name) or named.get(name) or heading(name) for name in columns]
