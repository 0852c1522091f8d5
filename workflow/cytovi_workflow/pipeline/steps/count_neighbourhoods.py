"""Count every sample's events in small regions of the latent space, for abundance scores."""

from pathlib import Path

from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.core import keys
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.tally import Tally


def run(
    cells: Path, tallies: list[Path], samples: list[str], seed: int, neighbourhoods: Path
) -> None:
    tally, (latent,) = Tally.load(tallies), read_parts(cells, f"obsm/{keys.LATENT}")
    regions = Neighbourhoods.around(latent, len(samples), seed)
    nearest, events = tally.by_sample("nearest"), tally.by_sample("nearest_counts")
    for row, place in enumerate(tally.places(samples)):
        regions.add(row, nearest[place], events[place])
    regions.save(neighbourhoods)
