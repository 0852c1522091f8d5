"""From a cohort's raw cytometry files to a paper's results with CytoVI."""
