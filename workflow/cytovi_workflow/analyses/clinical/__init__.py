"""Per-sample read-outs of a population, and a classifier of samples. For research only."""
