# Tumour share and kappa/lambda ratio in a simulated CLL cohort (docs/how-to/clinical.md).
#   snakemake --cores 2 --configfile config/clinical.yaml
samples: config/clinical.tsv # each patient is a batch; three samples are labelled
pathvars: {results: results/recipes/clinical, logs: logs/recipes/clinical}

model:
  latent: 5
  components: 5
  # Kappa and Lambda are left out, so that their ratio is independent evidence.
  encoder_markers: [CD45, CD3, CD19, CD5, CD20, CD23, CD79b, CD200, CD4, CD8, CD14, CD56]

clinical:
  population: CLL
  ratio: [Kappa, Lambda]
  gate:
    CD19: {above: 1.8}
    CD5: {above: 1.9}
    CD3: {below: 1.8}
  outcome: {column: condition, positive: CLL}

simulate:
  tissue: cll
