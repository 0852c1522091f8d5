from cytovi_workflow.cohort.model_sample import model_samples

METADATA = [(sample.name, sample.metadata) for sample in SAMPLES]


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


# Simulated files appear during the run, which would change the shares.
GIVEN_FILES = [sample.file for sample in SAMPLES if sample.file not in MADE_BY_RULES]

for name, share in shares("apply", len(SAMPLES), GIVEN_FILES).items():

    rule:
        name:
            name
        input:
            INGESTED,
            **POPULATIONS,
            cell_types=CELL_TYPES,
            model=MODEL,
            cells=CELLS,
        output:
            samples=SAMPLE_FILES[share],
        log:
            f"<logs>/{name}.log",
        benchmark:
            f"<logs>/benchmarks/{name}.tsv"
        priority: FIRST
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(4000, 20 + 10 * STORES.gigabytes(share)),
            **GPU,
        params:
            **step(
                "apply",
                events=EVENTS[share],
                metadata=METADATA,
                first=share.start,
                outputs=CONFIG.outputs,
                device=CONFIG.training.device,
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"


TARGETS += [MODEL, *SAMPLE_FILES]
