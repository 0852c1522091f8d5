"""Comparisons between samples and between cells."""
