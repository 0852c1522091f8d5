from cytovi_workflow.differential.levels import sheet_of
from cytovi_workflow.differential.names import parent_results, with_safe_names

CELL_TYPES = (
    {"cell_types": "<results>/annotation/cell_types.tsv"}
    if CONFIG.annotation.given
    else {
        "cell_types": path for path in REFERENCE if Path(path).name == "cell_types.tsv"
    }
)
# Given labels are tested if every sample has them; mixing them with predicted ones would be a bias.
LABELLED = [bool(sample.labels) for sample in SAMPLES]
LABEL_SUMMARY = (
    {"labels": "<results>/work/summary/labels.npz"}
    if any(LABELLED) or CONFIG.reference
    else {}
)
TABLE_SUFFIXES = [
    "",
    *["_cell_type"] * len(CELL_TYPES),
    *["_label"] * len(LABEL_SUMMARY),
]


rule draft_annotation:
    input:
        cells=CELLS,
    output:
        draft="<results>/annotation/draft.tsv",
        section=figures("<results>/figures/clusters_to_name", "Annotation"),
    log:
        "<logs>/draft_annotation.log",
    benchmark:
        "<logs>/benchmarks/draft_annotation.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=1.5),
    params:
        **step("draft_annotation"),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/annotation/draft.tsv"]
SECTIONS += ["<results>/figures/clusters_to_name"]

if CONFIG.annotation.given:

    rule annotate:
        input:
            **CONFIG.annotation.model_dump(
                include={"names", "markers"}, exclude_none=True
            ),
            cells=CELLS,
        output:
            table=CELL_TYPES["cell_types"],
            columns="<results>/work/cell_types.parquet",
            section=figures("<results>/figures/cell_types", "Annotation"),
        log:
            "<logs>/annotate.log",
        benchmark:
            "<logs>/benchmarks/annotate.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(1500, 10, memory_per_mb=1.5),
        params:
            **step("annotate", thresholds=CONFIG.annotation.thresholds),
        shell:
            "{params.command} {log:q}"

    TARGETS += [CELL_TYPES["cell_types"]]
    CELL_COLUMNS += ["<results>/work/cell_types.parquet"]
    SECTIONS += ["<results>/figures/cell_types"]


rule summarise_samples:
    input:
        cells=CELLS,
        sample_files=SAMPLE_FILES,
    output:
        **LABEL_SUMMARY,
        clusters="<results>/work/summary/clusters.npz",
        neighbourhoods="<results>/work/summary/neighbourhoods.npz",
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
            label_column="label" if all(LABELLED) else "predicted_label",
            imputed=any(one.test_imputed for one in CONFIG.comparisons.values()),
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


# A pair of rules per comparison: a wildcard would carry the user's text into Slurm's commands.
for name, key, folder, comparison in with_safe_names(CONFIG.comparisons):
    tables = f"<results>/differential/{folder}"
    question = dict(
        name=name,
        comparison=comparison,
        sheet=sheet_of(SAMPLES, [*comparison.columns, *comparison.within]),
    )

    rule:
        name:
            f"compare_{key}"
        input:
            **CELL_TYPES,
            **LABEL_SUMMARY,
            clusters="<results>/work/summary/clusters.npz",
        output:
            abundance=[f"{tables}/abundance{suffix}.tsv" for suffix in TABLE_SUFFIXES],
            state=[f"{tables}/state{suffix}.tsv" for suffix in TABLE_SUFFIXES],
            section=figures(f"<results>/figures/comparison_{key}", f"Comparison: {key}"),
        log:
            f"<logs>/compare_{key}.log",
        benchmark:
            f"<logs>/benchmarks/compare_{key}.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(2000, 20),
        params:
            **step("compare", **question),
        shell:
            "{params.command} {log:q}"

    rule:
        name:
            f"abundance_scores_{key}"
        input:
            cells=CELLS,
            neighbourhoods="<results>/work/summary/neighbourhoods.npz",
        output:
            table=f"{tables}/da_clusters.tsv",
            counts=f"{tables}/da_cluster_counts.tsv",
            columns=f"<results>/work/scores/{key}.parquet",
            section=figures(
                f"<results>/figures/scores_{key}", f"Abundance scores: {key}"
            ),
        log:
            f"<logs>/abundance_scores_{key}.log",
        benchmark:
            f"<logs>/benchmarks/abundance_scores_{key}.tsv"
        priority: FIRST
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(1500, 20, memory_per_mb=1.5),
        params:
            **step(
                "abundance_scores",
                settings=CONFIG.abundance,
                seed=CONFIG.seed,
                **question,
            ),
        shell:
            "{params.command} {log:q}"

    TARGETS += [
        f"{tables}/abundance.tsv",
        f"{tables}/state.tsv",
        f"{tables}/da_clusters.tsv",
    ]
    CELL_COLUMNS += [f"<results>/work/scores/{key}.parquet"]
    SECTIONS += [
        f"<results>/figures/comparison_{key}",
        f"<results>/figures/scores_{key}",
    ]


if CONFIG.expression:
    EXPRESSION_TABLES = [
        f"<results>/expression/{folder}.tsv"
        for _, _, folder, _ in with_safe_names(CONFIG.expression)
    ]

    rule differential_expression:
        input:
            **CELL_TYPES,
            cells=CELLS,
            model=MODEL,
        output:
            tables=EXPRESSION_TABLES,
            section=figures("<results>/figures/expression", "Differential expression"),
        log:
            "<logs>/differential_expression.log",
        benchmark:
            "<logs>/benchmarks/differential_expression.tsv"
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(2000, 15, memory_per_mb=1),
        params:
            **step(
                "differential_expression",
                contrasts=CONFIG.expression,
                sheet=sheet_of(
                    SAMPLES,
                    [
                        name
                        for one in CONFIG.expression.values()
                        for name in (one.column, *one.within)
                    ],
                ),
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"

    TARGETS += EXPRESSION_TABLES
    SECTIONS += ["<results>/figures/expression"]


if CONFIG.population:
    PARENT = parent_results(
        CONFIG.population.results, workflow.pathvars.apply("<results>")
    )

    rule select_population:
        input:
            **(
                {"cell_types": f"{PARENT}/annotation/cell_types.tsv"}
                if CONFIG.population.cell_types
                else {}
            ),
            sample_files=[f"{PARENT}/samples/{sample.stem}.h5ad" for sample in SAMPLES],
        output:
            kept=[f"<results>/work/population/{sample.key}.npy" for sample in SAMPLES],
        log:
            "<logs>/select_population.log",
        benchmark:
            "<logs>/benchmarks/select_population.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(2000, 15),
        params:
            **step("select_population", settings=CONFIG.population),
        shell:
            "{params.command} {log:q}"
