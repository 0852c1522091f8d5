from cytovi_workflow.ingest.request import Inputs, read_marker_sheet

INPUTS = Inputs(
    rows=read_marker_sheet(CONFIG.markers),
    transform=CONFIG.transform,
    compensation=CONFIG.compensation,
    cleaning=CONFIG.cleaning,
    reference=CONFIG.reference,
)
PREFLIGHT = "<results>/work/preflight.txt"
MADE_BY_RULES = {path for sample in SIMULATED for path in (sample.file, sample.labels)}
# By sample key, a file that a rule makes for ingest to read instead of the sheet's.
SOURCE_FILES = {}


def request(wildcards):
    sample = SAMPLE_BY_KEY[wildcards.key]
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
    return [f"<results>/work/population/{wildcards.key}.npy"] if CONFIG.population else []


rule preflight:
    input:
        all_files,
    output:
        passed=PREFLIGHT,
    params:
        **step(
            "preflight",
            samples=SAMPLES,
            inputs=INPUTS,
            model=CONFIG.model,
            comparisons=CONFIG.comparisons,
        ),
    log:
        "<logs>/preflight.log",
    benchmark:
        "<logs>/benchmarks/preflight.tsv"
    localrule: True
    conda:
        "../../envs/core.yaml"
    priority: 100
    threads: 1
    resources:
        **needs(2000, 20),
    shell:
        "{params.command} {log:q}"


rule ingest:
    input:
        ancient(PREFLIGHT),
        lambda wildcards: present(request(wildcards).paths),
        population=kept_events,
    output:
        events="<results>/work/events/{key}.h5",
    params:
        **step("ingest", request=request),
    log:
        "<logs>/ingest/{key}.log",
    benchmark:
        "<logs>/benchmarks/ingest/{key}.tsv"
    group:
        "ingest"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1000, 5, memory_per_mb=3, minutes_per_gb=3),
    shell:
        "{params.command} {log:q}"


rule qc:
    input:
        events=EVENTS,
    output:
        tables=directory("<results>/qc"),
        section=directory("<results>/figures/input"),
    params:
        **step("qc", names=[sample.name for sample in SAMPLES]),
    log:
        "<logs>/qc.log",
    benchmark:
        "<logs>/benchmarks/qc.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 20),
    shell:
        "{params.command} {log:q}"


TARGETS += [PREFLIGHT, "<results>/qc"]
SECTIONS += ["<results>/figures/input"]
