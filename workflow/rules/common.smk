import sys
from pathlib import Path

# In a checkout the library lies beside the rules; in a wheel it is already importable.
LIBRARY = Path(str(workflow.current_basedir)).parent
if (LIBRARY / "cytovi_workflow").is_dir():
    sys.path.insert(0, str(LIBRARY))

from cytovi_workflow.pipeline import recovery
from cytovi_workflow.reference.description import reference_files
from cytovi_workflow.pipeline.resources import needs
from cytovi_workflow.pipeline.run import Run
from cytovi_workflow.pipeline.run import figures
from cytovi_workflow.sheets.samples import read_samples

# Only without a config of the user's own, so that the demo's settings never leak into theirs.
if "samples" not in config and not workflow.config_settings.configfiles:

    configfile: "config/config.yaml"


with recovery.plain_errors():
    RUN = Run(workflow, config)
    CONFIG = RUN.config
    SAMPLES = read_samples(Path(CONFIG.samples), CONFIG.model.covariates)
    REFERENCE = reference_files(CONFIG.reference) if CONFIG.reference else []
    GPU = RUN.gpu_if()
step = RUN.step
gpu_if = RUN.gpu_if


onerror:
    RUN.explain_failure()


# Priorities. The longest chain of jobs goes first, and the others fill in beside it, long ones first.
FIRST, LONGEST, LONG = 3, 2, 1

# Files that several topics read.
SUBSAMPLE = "<results>/work/subsample.h5ad"
MODEL = "<results>/model"
CELLS = "<results>/work/cells.h5ad"
# The clusters under the names that were found for them, and under the user's.
FOUND = "<results>/work/clusters.tsv"
CELL_TYPES = "<results>/annotation/cell_types.tsv"
POPULATIONS = (
    {} if CONFIG.reference else {"populations": "<results>/work/populations.json"}
)
SAMPLE_FILE = {sample.name: f"samples/{sample.stem}.h5ad" for sample in SAMPLES}
SAMPLE_FILES = [f"<results>/{name}" for name in SAMPLE_FILE.values()]
METADATA = {sample.name: sample.metadata for sample in SAMPLES}

# Each topic adds what it makes: default targets, the report's sections, and tables whose
# columns join the cohort file's `obs` and `var`.
TARGETS = []
SECTIONS = []
CELL_COLUMNS = []
MARKER_COLUMNS = []
