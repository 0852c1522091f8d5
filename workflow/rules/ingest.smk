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
    output:
        receipt="<results>/work/ingested/{share}.json",
    log:
        "<logs>/ingest/{share}.log",
    benchmark:
        "<logs>/benchmarks/ingest/{share}.tsv"
    priority: FIRST
    conda:
        "../../envs/core.yaml"
    threads: 8
    resources:
        **needs(max(2000, 1000 + 3 * STORES.largest_megabytes), 15, minutes_per_gb=3),
    params:
        **step(
            "ingest",
            tasks=INPUTS.tasks,
            plans=INPUTS.plans,
            code=lambda wildcards: RUN.software(rules.ingest.rule),
        ),
    shell:
        "{params.command} {log:q}"


rule qc:
    input:
        INGESTED,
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
        **step("qc", events=EVENTS, names=[sample.name for sample in SAMPLES]),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/qc"]
SECTIONS += ["<results>/figures/input"]

if CONFIG.comparisons:

    rule unequal_losses:
        input:
            qc="<results>/qc",
        output:
            section=figures("<results>/figures/input_by_group", "Input"),
        log:
            "<logs>/unequal_losses.log",
        benchmark:
            "<logs>/benchmarks/unequal_losses.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(1000, 10),
        params:
            **step("unequal_losses", samples=SAMPLES, comparisons=CONFIG.comparisons),
        shell:
            "{params.command} {log:q}"

    SECTIONS += ["<results>/figures/input_by_group"]
