"""Comparisons between samples and between cells, and names for clusters."""
