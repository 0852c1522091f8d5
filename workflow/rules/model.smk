from cytovi_workflow.cohort.model_sample import model_samples


rule merge:
    input:
        INGESTED,
    output:
        subsample=SUBSAMPLE,
    log:
        "<logs>/merge.log",
    benchmark:
        "<logs>/benchmarks/merge.tsv"
    priority: FIRST
    conda:
        "../../envs/core.yaml"
    threads: 4
    resources:
        **needs(3000, 15 + STORES.gigabytes()),
    params:
        **step(
            "merge",
            events=EVENTS,
            members=model_samples(SAMPLES, CONFIG.model.covariates),
            settings=CONFIG.subsample,
            model=None if CONFIG.reference else CONFIG.model.for_stains,
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


if not CONFIG.reference:

    rule train:
        input:
            subsample=SUBSAMPLE,
        output:
            model=directory(MODEL),
        log:
            "<logs>/train.log",
        benchmark:
            "<logs>/benchmarks/train.tsv"
        priority: FIRST
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(3000, 30, memory_per_mb=12),
            **GPU,
        params:
            **step("train", recipe=CONFIG.recipe),
        shell:
            "{params.command} {log:q}"

    rule embed:
        input:
            subsample=SUBSAMPLE,
            model=MODEL,
            definitions=CONFIG.annotation.files,
        output:
            **POPULATIONS,
            cells=CELLS,
            found=FOUND,
        log:
            "<logs>/embed.log",
        benchmark:
            "<logs>/benchmarks/embed.tsv"
        priority: FIRST
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(2000, 20, memory_per_mb=12 + CONFIG.outputs.predictive_draws),
        params:
            **step(
                "embed",
                naming=CONFIG.naming(MARKER_CLASSES),
                clustering=CONFIG.clustering,
                outputs=CONFIG.outputs,
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"


TARGETS += [MODEL]
