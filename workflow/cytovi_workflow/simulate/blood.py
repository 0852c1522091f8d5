"""Mononuclear cells of blood, with or without a B-cell tumour."""

from cytovi_workflow.simulate.tissue import Phenotype

ENRICHED = "Activated CD8 T"
ENRICHED_SHARE = 0.02
STATE_CHANGE = ("Classical monocyte", "CD64", 0.6)
"""A population, a marker, and how much higher it is in the affected condition."""
TUMOUR = "CLL"

# fmt: off
BLOOD_MARKERS = [
    "CD3", "CD4", "CD8", "CD19", "CD14", "CD16", "CD56", "HLA-DR", "CD38", "CD45RA", "CD27",
    "CD11c", "CD25", "CD127",
    "CCR7", "CD28", "CD57", "PD-1", "CD95",
    "CD20", "IgD", "CD123", "CD64", "CD33",
]
BLOOD = [
    Phenotype("CD4 T", 0.34, {
        "CD3": 3.6, "CD4": 3.4, "CD45RA": (3.6, 0.6), "CD27": (3.2, 2.0), "CD38": (1.6, 0.5),
        "CD127": 2.7, "CD25": (0.3, 0.8), "CCR7": (3.0, 0.9), "CD28": 2.9, "CD95": (0.3, 2.6),
        "PD-1": (0.2, 1.3)}),
    Phenotype("CD8 T", 0.20, {
        "CD3": 3.5, "CD8": (4.1, 3.6), "CD45RA": (3.9, 1.6), "CD27": (3.3, 0.6),
        "CD38": (1.2, 0.5), "CD127": (2.7, 0.9), "CCR7": (2.9, 0.3), "CD28": (2.7, 0.5),
        "CD57": (0.2, 3.3), "CD95": (0.3, 2.4), "PD-1": (0.2, 1.5)}),
    Phenotype("Treg", 0.03, {
        "CD3": 3.3, "CD4": 3.2, "CD25": (2.6, 3.3), "CD127": 0.5, "CD45RA": (2.2, 0.5),
        "CD27": 3.1, "CCR7": (2.2, 1.0), "CD28": 3.0, "CD95": (1.5, 3.0), "PD-1": 0.9}),
    Phenotype(ENRICHED, 0.003, {
        "CD3": 3.2, "CD8": 3.8, "HLA-DR": 3.0, "CD38": 4.1, "CD45RA": 0.6, "CD27": 2.6,
        "CD25": 1.0, "CD28": 1.9, "PD-1": 3.1, "CD95": 3.2}, (78_000, 27_000)),
    Phenotype("B", 0.10, {
        "CD19": 3.3, "HLA-DR": 3.7, "CD45RA": 3.9, "CD27": (0.2, 2.6), "CD38": (1.9, 0.7),
        "CD20": 3.9, "IgD": (3.5, 0.4), "CCR7": 2.0, "CD95": (0.2, 1.3)}, (56_000, 17_000)),
    Phenotype("NK", 0.11, {
        "CD56": (3.8, 2.4), "CD16": (1.5, 4.0), "CD45RA": 3.6, "CD38": 2.5, "CD8": 0.8,
        "CD11c": 0.9, "CD57": (0.3, 3.2), "CD95": 1.1}, (64_000, 26_000)),
    Phenotype("Classical monocyte", 0.16, {
        "CD14": (4.1, 3.6), "CD16": (0.3, 1.2), "HLA-DR": (2.7, 3.6), "CD11c": 3.4, "CD4": 1.4,
        "CD38": 2.5, "CD64": 3.0, "CD33": 3.7, "CD123": 0.9, "CD95": 2.2}, (105_000, 62_000)),
    Phenotype("Non-classical monocyte", 0.03, {
        "CD14": (2.0, 0.9), "CD16": 3.6, "HLA-DR": 3.3, "CD11c": 3.9, "CD4": 1.3,
        "CD45RA": (1.2, 2.3), "CD64": (1.9, 1.1), "CD33": 2.3, "CD123": 1.4, "CD95": 2.1},
        (96_000, 48_000)),
    Phenotype("cDC", 0.017, {
        "HLA-DR": 4.4, "CD11c": 3.8, "CD4": 1.7, "CD38": 2.8, "CD33": 3.4, "CD64": 0.9,
        "CD123": 1.1, "CD95": 1.7}, (92_000, 42_000)),
    Phenotype("pDC", 0.01, {
        "HLA-DR": 3.6, "CD4": 2.3, "CD45RA": 3.6, "CD38": 2.6, "CD123": 4.2, "CD33": 0.8},
        (78_000, 31_000)),
]

CLL_MARKERS = [
    "CD45", "CD3", "CD19", "CD5", "CD20", "CD23", "CD79b", "CD200", "CD4", "CD8", "CD14", "CD56",
    "Kappa", "Lambda",
]
_B: dict[str, float | tuple[float, float]] = {
    "CD45": 3.8, "CD19": 3.3, "CD20": 4.0, "CD79b": 3.3, "CD23": (1.6, 0.4), "CD200": (1.7, 0.9),
    "CD5": (0.8, 0.2)}
_TUMOUR: dict[str, float | tuple[float, float]] = {
    "CD45": 3.5, "CD19": 3.0, "CD5": 2.9, "CD20": 2.1, "CD23": 2.9, "CD79b": 1.2, "CD200": 3.2}
CLL = [
    Phenotype("CD4 T", 0.40, {"CD45": 4.0, "CD3": 3.6, "CD5": 3.7, "CD4": 3.4}),
    Phenotype("CD8 T", 0.22, {"CD45": 4.0, "CD3": 3.5, "CD5": (3.5, 2.6), "CD8": 3.9}),
    Phenotype("NK", 0.11, {"CD45": 3.8, "CD56": (3.6, 2.4), "CD8": 0.8}, (64_000, 26_000)),
    Phenotype("Monocyte", 0.17, {"CD45": 3.4, "CD14": (4.1, 3.0), "CD4": 1.4}, (105_000, 62_000)),
    Phenotype("B", 0.06, _B | {"Kappa": 3.5}, (56_000, 17_000)),
    Phenotype("B", 0.04, _B | {"Lambda": 3.5}, (56_000, 17_000)),
    Phenotype(TUMOUR, 0, _TUMOUR | {"Kappa": 2.4}, (54_000, 16_000)),
    Phenotype(TUMOUR, 0, _TUMOUR | {"Lambda": 2.4}, (54_000, 16_000)),
]
# fmt: on
