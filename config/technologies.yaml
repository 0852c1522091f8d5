# Simulated flow, CyTOF and CITE-seq in one model, with scatter and RNA imputed
# (docs/how-to/technologies.md).
#   snakemake --cores 2 --configfile config/technologies.yaml
samples: config/technologies.tsv
markers: config/technologies.markers.tsv # makes scatter a marker, so that it is imputed
pathvars: {results: results/recipes/technologies, logs: logs/recipes/technologies}

transform:
  by_technology:
    flow: {cofactor: 500}
    cytof: {cofactor: 5}
    citeseq: {cofactor: 5}

rna:
  include: [CD3D, MS4A1, CD14, NKG7]
  denoise: false # true: totalVI first takes the antibody background away
  check: false # true: compare with scVI clusters of the measured RNA

simulate:
  tissue: blood
