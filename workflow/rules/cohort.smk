COHORT = "<results>/cohort.h5ad"


rule cohort:
    input:
        cells=CELLS,
        cell_types=CELL_TYPES,
        cell_columns=CELL_COLUMNS,
        marker_columns=MARKER_COLUMNS,
    output:
        cohort=COHORT,
    log:
        "<logs>/cohort.log",
    benchmark:
        "<logs>/benchmarks/cohort.tsv"
    priority: FIRST
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=2),
    params:
        **step("cohort", metadata=METADATA),
    shell:
        "{params.command} {log:q}"


TARGETS += [COHORT]
