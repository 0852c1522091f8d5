from cytovi_workflow.analyses.rna.samples import denoised_copies
from cytovi_workflow.ingest.request import marker_classes
from cytovi_workflow.pipeline.cohort_inputs import CohortInputs

# Ingest gets paths as settings, in which Snakemake fills in no path variable.
WORK = workflow.pathvars.apply("<results>/work")
DENOISED = denoised_copies(SAMPLES, WORK) if CONFIG.rna and CONFIG.rna.denoise else {}
INPUTS = CohortInputs(
    CONFIG, SAMPLES, SIMULATED, DENOISED, WORK, workflow.is_main_process
)
# A rule that reads events has INGESTED as its first input, and `events=EVENTS` as a setting.
STORES = INPUTS.stores
EVENTS, INGESTED = STORES.paths, STORES.receipts
MARKER_CLASSES = marker_classes(INPUTS.settings.rows, SAMPLES)


# A hook, so that no job is queued for a cohort with a problem.
onstart:
    if workflow.local_exec:
        recovery.record_lock_owner()
    with recovery.plain_errors():
        RUN.tell(INPUTS.preflight())
        RUN.start(TARGETS, STORES)


# Snakemake runs no hook of a module.
if workflow.is_main_process and not workflow.modifier.is_main_snakefile():
    logger.info(INPUTS.preflight())
