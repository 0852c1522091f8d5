"""Plots: the figures of the report, drawn from an AnnData or from a result."""
