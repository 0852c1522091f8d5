"""The baseline: scaled values, as they are."""

from anndata import AnnData

from cytovi_workflow.benchmark.comparators.base import Integrated, Options, peer_input


def integrate(cells: AnnData, options: Options) -> Integrated:
    values = peer_input(cells, options)
    return Integrated(values, before=values, after=values)
