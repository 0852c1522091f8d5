# The demo: a simulated cohort of 12 donors, two panels and three runs (docs/tutorial/demo.md).
# For your own data, point `samples` at your sheet. config/README.md lists every key.
samples: config/samples.tsv

comparisons:
  disease: {column: condition, test: case, reference: control}

# Writes the files that the sheet names under simulated/. It never touches any other file.
simulate:
  tissue: blood
  events: 2500
