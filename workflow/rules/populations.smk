DRAFT = "<results>/annotation/draft.tsv"
# Given labels are tested if every sample has them; mixing them with predicted ones would be a bias.
LABELLED = [bool(sample.labels) for sample in SAMPLES]
LEVELS = ["lineage", "cell_type", "cluster"]
LEVELS += ["label"] if any(LABELLED) or CONFIG.reference else []
SUMMARIES = {level: f"<results>/work/summary/{level}.npz" for level in LEVELS}
TABLE_SUFFIXES = ["" if level == "cluster" else f"_{level}" for level in LEVELS]


rule draft_annotation:
    input:
        found=FOUND,
    output:
        draft=DRAFT,
    log:
        "<logs>/draft_annotation.log",
    benchmark:
        "<logs>/benchmarks/draft_annotation.tsv"
    localrule: True
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(500, 5),
    params:
        **step("draft_annotation"),
    shell:
        "{params.command} {log:q}"


rule annotate:
    input:
        **(
            {"names": CONFIG.annotation.names, "draft": DRAFT}
            if CONFIG.annotation.names
            else {}
        ),
        found=FOUND,
    output:
        table=CELL_TYPES,
    log:
        "<logs>/annotate.log",
    benchmark:
        "<logs>/benchmarks/annotate.tsv"
    priority: FIRST
    localrule: True
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(500, 5),
    params:
        **step("annotate"),
    shell:
        "{params.command} {log:q}"


rule describe_populations:
    input:
        **POPULATIONS,
        cells=CELLS,
        cell_types=CELL_TYPES,
    output:
        **{"built_in": "<results>/annotation/built_in.tsv" for _ in POPULATIONS},
        section=figures("<results>/figures/populations", "Populations"),
    log:
        "<logs>/describe_populations.log",
    benchmark:
        "<logs>/benchmarks/describe_populations.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=1.5),
    params:
        **step("describe_populations", clustering=CONFIG.clustering, seed=CONFIG.seed),
    shell:
        "{params.command} {log:q}"


rule summarise_samples:
    input:
        cells=CELLS,
        cell_types=CELL_TYPES,
        sample_files=SAMPLE_FILES,
    output:
        summaries=list(SUMMARIES.values()),
        neighbourhoods="<results>/work/summary/neighbourhoods.npz",
        counts="<results>/populations/counts.tsv",
        expression="<results>/populations/expression.tsv",
    log:
        "<logs>/summarise_samples.log",
    benchmark:
        "<logs>/benchmarks/summarise_samples.tsv"
    priority: FIRST
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 10, minutes_per_gb=0.2),
    params:
        **step(
            "summarise_samples",
            samples=[sample.name for sample in SAMPLES],
            label_column="label" if all(LABELLED) else "predicted_label",
            imputed=any(one.test_imputed for one in CONFIG.comparisons.values()),
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


TARGETS += [DRAFT, CELL_TYPES, "<results>/populations/counts.tsv"]
SECTIONS += ["<results>/figures/populations"]
