"""Pseudotime, fates, drivers and trends along a lineage."""
