rule preflight:
    input:
        INPUTS.all_files,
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
        **step("preflight", **INPUTS.checked),
    shell:
        "{params.command} {log:q}"


if SIMULATED:

    rule plan:
        input:
            INPUTS.all_files,
        output:
            plan="<results>/work/plan.json",
        log:
            "<logs>/plan.log",
        benchmark:
            "<logs>/benchmarks/plan.tsv"
        localrule: True
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(2000, 20),
        params:
            **step("plan", requests=lambda wildcards: INPUTS.requests),
        shell:
            "{params.command} {log:q}"


rule ingest:
    input:
        INPUTS.files,
        **({"cohort_plan": "<results>/work/plan.json"} if SIMULATED else {}),
        population=["<results>/work/population/{key}.npy"] if CONFIG.population else [],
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
        **step("ingest", name=INPUTS.name, request=INPUTS.request, plan=INPUTS.plan),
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
        **step("qc", samples=SAMPLES, comparisons=CONFIG.comparisons),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/qc"]
SECTIONS += ["<results>/figures/input"]
