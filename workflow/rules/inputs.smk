from functools import cache

from cytovi_workflow.ingest.request import Inputs, read_marker_sheet

INPUTS = Inputs(
    rows=read_marker_sheet(CONFIG.markers),
    transform=CONFIG.transform,
    compensation=CONFIG.compensation,
    cleaning=CONFIG.cleaning,
    reference=CONFIG.reference,
)
CHECKED = {
    "samples": SAMPLES,
    "inputs": INPUTS,
    "model": CONFIG.model,
    "comparisons": CONFIG.comparisons,
}
MADE_BY_RULES = {path for sample in SIMULATED for path in (sample.file, sample.labels)}
# By sample key, a file that a rule makes for ingest to read instead of the sheet's.
SOURCE_FILES = {}


@cache
def request(key):
    sample = SAMPLE_BY_KEY[key]
    file = SOURCE_FILES.get(sample.key, sample.file)
    return INPUTS.request(sample.model_copy(update={"file": file}))


def present(paths):
    """Snakemake stops at the first missing input, where preflight lists them all."""
    made = {*SOURCE_FILES.values()}
    return [
        path
        for path in dict.fromkeys(paths)
        if path in MADE_BY_RULES or path in made or Path(path).is_file()
    ]


def all_files(wildcards):
    return present(path for sample in SAMPLES for path in INPUTS.request(sample).paths)


def kept_events(wildcards):
    return (
        [f"<results>/work/population/{wildcards.key}.npy"] if CONFIG.population else []
    )


# A hook, because an edge to ingest would rerun it after every edit, and an `ancient` edge makes
# Snakemake overlook changes in all the jobs below it.
onstart:
    from cytovi_workflow.pipeline.steps.preflight import refusal

    if workflow.local_exec:
        recovery.record_lock_owner()
    if message := refusal(**CHECKED, has_files=not SIMULATED):
        sys.exit(f"Error: {message}")
