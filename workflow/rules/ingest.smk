rule preflight:
    input:
        all_files,
    output:
        passed="<results>/work/preflight.txt",
    log:
        "<logs>/preflight.log",
    benchmark:
        "<logs>/benchmarks/preflight.tsv"
    priority: 100
    localrule: True
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 20),
    params:
        **step("preflight", **CHECKED),
    shell:
        "{params.command} {log:q}"


rule ingest:
    input:
        lambda wildcards: present(request(wildcards.key).paths),
        population=kept_events,
    output:
        events="<results>/work/events/{key}.h5",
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
    params:
        **step("ingest", request=lambda wildcards: request(wildcards.key)),
    shell:
        "{params.command} {log:q}"


rule qc:
    input:
        events=EVENTS,
    output:
        tables=directory("<results>/qc"),
        section=figures("<results>/figures/input", "Input"),
    log:
        "<logs>/qc.log",
    benchmark:
        "<logs>/benchmarks/qc.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 20),
    params:
        **step("qc", names=[sample.name for sample in SAMPLES]),
    shell:
        "{params.command} {log:q}"


# Snakemake runs no hook of a module.
if not workflow.modifier.is_main_snakefile():
    TARGETS += ["<results>/work/preflight.txt"]

TARGETS += ["<results>/qc"]
SECTIONS += ["<results>/figures/input"]
