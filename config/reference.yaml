# A new run of simulated samples, mapped onto the demo's reference (docs/how-to/mapping.md).
#   snakemake --cores 2
#   snakemake --cores 2 --configfile config/reference.yaml
samples: config/reference.tsv # six new donors, none labelled
reference: results/reference
pathvars: {results: results/recipes/reference, logs: logs/recipes/reference}

comparisons:
  disease: {column: condition, test: case, reference: control}

simulate:
  tissue: blood
  events: 2500
