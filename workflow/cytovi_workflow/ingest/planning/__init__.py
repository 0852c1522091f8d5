"""Making the one plan for a cohort, from its headers and a few thousand events of each file."""
