# A simulated branching lineage: 350 markers over 12 panels that share 5 (docs/how-to/trajectory.md).
#   snakemake --cores 2 --configfile config/trajectory.yaml
samples: config/trajectory.tsv
pathvars: {results: results/recipes/trajectory, logs: logs/recipes/trajectory}

model:
  prior: isotropic
  latent: 4

trajectory:
  start: Stem
  ends: [Lymphoid, Myeloid]

simulate:
  tissue: lineage
  events: 1000
