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
