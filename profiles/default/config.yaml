# Snakemake loads this by itself, and it overrides --profile: keep resources out of it.
rerun-incomplete: true
# After every job the scheduler looks at each ready one's files, which is slow with thousands.
scheduler-subsample: 100
