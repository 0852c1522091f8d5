# snakemake --profile profiles/local
cores: all
keep-going: true
# Jobs run side by side only while their memory fits in this many MB.
resources:
  mem_mb: 16000
