"""Lineages, cell types, clusters and labels."""
