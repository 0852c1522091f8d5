"""One module per Snakemake rule. Each has a `run` that reads, calls the library and writes."""
