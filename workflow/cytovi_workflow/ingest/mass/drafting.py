"""Which of a key's samples a file holds, for a new sample sheet."""

from pathlib import Path

from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.channels import Channel
from cytovi_workflow.ingest.mass import barcodes
from cytovi_workflow.sheets.barcodes import Key

MOST_EVENTS, FEWEST_EVENTS = 500_000, 10


def samples_in(path: Path, channels: list[Channel], key: Key) -> list[str]:
    """Empty if the file is no pool. If it is, the key's channels get their role."""
    if not set(key.masses) <= {channel.mass for channel in channels}:
        return []
    source = open_source(path)
    found = barcodes.debarcode(source.read(0, min(source.n_events, MOST_EVENTS)), channels, key)
    if (found.codes >= 0).mean() < barcodes.LEAST_ASSIGNED:
        return []
    barcodes.set_roles(channels, key)
    return [code.name for code in found.pool.barcodes if code.events >= FEWEST_EVENTS]
