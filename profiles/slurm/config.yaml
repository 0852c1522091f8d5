# snakemake --profile slurm
# What differs between sites is in the first block, a line each (docs/how-to/cluster.md).

default-resources:
  # slurm_account: "'my_account'"  # keep both kinds of quotes; default: Slurm's own
  # slurm_partition: "'compute'"   # for jobs without a GPU; default: Slurm's own
  gpu_partition: gpu               # for jobs with a GPU
  gpu_request: gpus                # gpus (--gpus=1), gres (--gres=gpu:1), or none: no GPUs here
  # gpu_type: a100                 # where the site wants one named
  # gpu_environment: older         # with --sdm conda: for a P100, a V100 or a driver below 580
  disk_mb: 0                       # jobs write nothing to a node's own disk

executor: slurm
jobs: 100
# The most cores for one submission, whose steps run side by side. More suit a large cohort.
cores: 4
# Each retry doubles a job's memory and time.
retries: 2
# Pre-empted jobs queue again, and training resumes from its checkpoint.
slurm-requeue: true
keep-going: true
# Seconds for a node's files to appear on the login node.
latency-wait: 60
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
