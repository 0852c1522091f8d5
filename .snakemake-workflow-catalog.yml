usage:
  mandatory-flags:
    desc: >-
      None. Snakemake must run from an environment in which the package cytovi-workflow is
      installed: see docs/how-to/install.md.
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
    report: true
