# Snakemake loads this by itself, and it overrides --profile: keep resources out of it.
rerun-incomplete: true
# After every job the scheduler looks at each ready one's files, which is slow with thousands.
scheduler-subsample: 100
# Without software-env, which reruns every step of a conda file when any line of it changes.
# Each step watches the versions of the libraries that it calls.
rerun-triggers: [code, input, mtime, params]
# The default starts a solver for every choice, and priorities alone decide ours.
scheduler: greedy
