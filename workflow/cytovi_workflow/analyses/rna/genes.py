"""The gene that encodes a protein marker."""

from collections.abc import Iterable, Mapping

from cytovi_workflow.core.markers import marker_key

# Only markers whose gene has another name. CD45's isoforms share a gene, so none is listed.
# fmt: off
GENES = {
    "CD3": "CD3D", "CD8": "CD8A", "CD8a": "CD8A", "CD10": "MME", "CD11a": "ITGAL",
    "CD11b": "ITGAM", "CD11c": "ITGAX", "CD13": "ANPEP", "CD16": "FCGR3A", "CD20": "MS4A1",
    "CD21": "CR2", "CD23": "FCER2", "CD25": "IL2RA", "CD26": "DPP4", "CD31": "PECAM1",
    "CD35": "CR1", "CD39": "ENTPD1", "CD41": "ITGA2B", "CD43": "SPN", "CD45": "PTPRC",
    "CD49d": "ITGA4", "CD54": "ICAM1", "CD56": "NCAM1", "CD57": "B3GAT1", "CD61": "ITGB3",
    "CD62L": "SELL", "CD64": "FCGR1A", "CD66b": "CEACAM8", "CD71": "TFRC", "CD73": "NT5E",
    "CD85j": "LILRB1", "CD90": "THY1", "CD94": "KLRD1", "CD95": "FAS", "CD103": "ITGAE",
    "CD117": "KIT", "CD122": "IL2RB", "CD123": "IL3RA", "CD127": "IL7R", "CD134": "TNFRSF4",
    "CD137": "TNFRSF9", "CD138": "SDC1", "CD141": "THBD", "CD161": "KLRB1", "CD169": "SIGLEC1",
    "CD206": "MRC1", "CD303": "CLEC4C", "CTLA-4": "CTLA4", "Granzyme B": "GZMB",
    "HLA-DR": "HLA-DRA", "IgD": "IGHD", "IgM": "IGHM", "Kappa": "IGKC", "Ki67": "MKI67",
    "Lambda": "IGLC2", "LAG-3": "LAG3", "NKG2A": "KLRC1", "NKG2D": "KLRK1", "NKp46": "NCR1",
    "PD-1": "PDCD1", "PD-L1": "CD274", "Perforin": "PRF1", "T-bet": "TBX21", "TIM-3": "HAVCR2",
}
# fmt: on


def genes_of(markers: Iterable[str], given: Mapping[str, str]) -> dict[str, str]:
    """Each marker's likely gene: the given one, the built-in one, or else its own name."""
    table = {marker_key(marker): gene for marker, gene in [*GENES.items(), *given.items()]}
    return {marker: table.get(marker_key(marker), marker) for marker in markers}


def marker_genes(proteins: Iterable[str]) -> list[str]:
    """The genes that a cohort's markers may have, before all of its markers are known."""
    return [*GENES.values(), *(f"CD{number}" for number in range(1, 372)), *proteins]


def present(wanted: Iterable[str], genes: Iterable[str]) -> dict[str, str]:
    """The wanted genes that exist, each with its spelling in `genes`: mouse has Cd3d for CD3D."""
    names = list(genes)
    spelling = {gene.casefold(): gene for gene in names} | {gene: gene for gene in names}
    found = {name: spelling.get(name) or spelling.get(name.casefold()) for name in wanted}
    return {name: gene for name, gene in found.items() if gene}
