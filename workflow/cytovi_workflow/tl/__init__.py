"""Tools: each computes one analysis, and adds it to the AnnData or returns its tables."""
