"""Which samples are CITE-seq. The rules load this, so it imports nothing heavy."""

from collections.abc import Sequence
from pathlib import Path

from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import TECHNOLOGIES
from cytovi_workflow.sheets.reading import column_key
from cytovi_workflow.sheets.samples import Sample

SUFFIXES = (".h5ad", ".h5mu", ".h5")


def _is_citeseq(sample: Sample) -> bool:
    named = TECHNOLOGIES.get(column_key(sample.metadata.get(keys.TECHNOLOGY, "")), "citeseq")
    return named == "citeseq" and Path(sample.file).suffix.lower() in SUFFIXES


def citeseq_samples(samples: Sequence[Sample]) -> list[Sample]:
    found = list(filter(_is_citeseq, samples))
    if not 0 < len(found) < len(samples):
        raise WorkflowError(
            "`rna` needs both CITE-seq samples (h5ad, h5mu or 10x h5) and cytometry samples, and "
            f"{len(found)} of {len(samples)} are CITE-seq. If cytometry samples are h5ad files "
            "too, name each sample's technology in the sheet's `technology` column."
        )
    return found


def denoised_copies(samples: Sequence[Sample], work: str) -> dict[str, str]:
    """By sample key, where the proteins that totalVI denoised are written."""
    return {sample.key: f"{work}/denoised/{sample.key}.h5ad" for sample in citeseq_samples(samples)}
