import sys
import time
from functools import partial
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

# In a checkout the library lies beside the rules; in a wheel it is already importable.
LIBRARY = Path(str(workflow.current_basedir)).parent
if (LIBRARY / "cytovi_workflow").is_dir():
    sys.path.insert(0, str(LIBRARY))

from cytovi_workflow.pipeline import recovery
from cytovi_workflow.config.root import load_config
from cytovi_workflow.reference.description import reference_files
from cytovi_workflow.pipeline.rules import gpu_resources
from cytovi_workflow.pipeline.rules import needs
from cytovi_workflow.pipeline.rules import shares
from cytovi_workflow.pipeline.rules import step_params
from cytovi_workflow.sheets.samples import read_samples

# Only without a config of the user's own, so that the demo's settings never leak into theirs.
if "samples" not in config and not workflow.config_settings.configfiles:

    configfile: "config/config.yaml"


STARTED = time.time()
if workflow.is_main_process:
    recovery.release_stale_lock()


onerror:
    logs = [path for job in workflow.dag.needrun_jobs() for path in job.log]
    if errors := recovery.logged_errors(logs, since=STARTED):
        logger.error(errors)


with recovery.plain_errors():
    CONFIG = load_config(config)
    SAMPLES = read_samples(Path(CONFIG.samples), CONFIG.model.covariates)
    REFERENCE = reference_files(CONFIG.reference) if CONFIG.reference else []
    # `**gpu_if(function of the wildcards)` or `**GPU` among a rule's resources asks for a GPU.
    gpu_if = lambda wanted: gpu_resources(
        workflow.resource_settings.default_resources or {},
        lambda wildcards: CONFIG.training.device != "cpu" and wanted(wildcards),
    )
    GPU = gpu_if(lambda wildcards: True)
SAMPLE_BY_KEY = {sample.key: sample for sample in SAMPLES}
step = partial(
    step_params,
    DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method,
)

# A section's folder, as an output that `snakemake --report` lists file by file.
figures = lambda folder, category: report(
    directory(folder),
    patterns=["{name}.{format,png|pdf|tsv}"],
    caption="../report/figure.rst",
    category=category,
    labels={"name": "{name}", "format": "{format}"},
)

# The priority of the longest chain of jobs: the others fill in beside it.
FIRST = 1

# Files that several topics read.
EVENTS = [f"<results>/work/events/{sample.key}.h5" for sample in SAMPLES]
SUBSAMPLE = "<results>/work/subsample.h5ad"
MODEL = "<results>/model"
CELLS = "<results>/work/cells.h5ad"
SAMPLE_FILES = [f"<results>/samples/{sample.stem}.h5ad" for sample in SAMPLES]

# Each topic adds what it makes: default targets, the report's sections, and tables whose
# columns join the cohort file's `obs` and `var`.
TARGETS = []
SECTIONS = []
CELL_COLUMNS = []
MARKER_COLUMNS = []
