# Snakemake loads this by itself, and it overrides --profile: keep resources out of it.
rerun-incomplete: true
