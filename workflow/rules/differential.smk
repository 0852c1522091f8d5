from cytovi_workflow.sheets.levels import compared_columns, comparison_sheet
from cytovi_workflow.sheets.levels import expression_sheet, sheet_of
from cytovi_workflow.pipeline.safe_names import with_safe_names


rule sample_view:
    input:
        cells=CELLS,
        summaries=list(SUMMARIES.values()),
    output:
        section=figures("<results>/figures/samples", "Samples"),
    log:
        "<logs>/sample_view.log",
    benchmark:
        "<logs>/benchmarks/sample_view.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 10),
    params:
        **step(
            "sample_view",
            sheet=sheet_of(SAMPLES),
            columns=CONFIG.report.samples_by
            or compared_columns(SAMPLES, CONFIG.comparisons.values()),
            levels=LEVELS,
        ),
    shell:
        "{params.command} {log:q}"


SECTIONS += ["<results>/figures/samples"]

# A pair of rules per comparison: a wildcard would carry the user's text into Slurm's commands.
for name, key, folder, comparison in with_safe_names(CONFIG.comparisons):
    tables = f"<results>/differential/{folder}"
    question = dict(
        name=name,
        comparison=comparison,
        sheet=comparison_sheet(SAMPLES, comparison),
    )

    rule:
        name:
            f"compare_{key}"
        input:
            cells=CELLS,
            summaries=list(SUMMARIES.values()),
        output:
            abundance=[f"{tables}/abundance{suffix}.tsv" for suffix in TABLE_SUFFIXES],
            state=[f"{tables}/state{suffix}.tsv" for suffix in TABLE_SUFFIXES],
            section=figures(f"<results>/figures/comparison_{key}", f"Comparison: {key}"),
        log:
            f"<logs>/compare_{key}.log",
        benchmark:
            f"<logs>/benchmarks/compare_{key}.tsv"
        priority: FIRST
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(2000, 20),
        params:
            **step("compare", levels=LEVELS, **question),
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
            cell_types=CELL_TYPES,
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
                sheet=expression_sheet(SAMPLES, CONFIG.expression.values()),
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"

    TARGETS += EXPRESSION_TABLES
    SECTIONS += ["<results>/figures/expression"]
