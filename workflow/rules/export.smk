from cytovi_workflow.config.ingest import Export


rule export:
    input:
        NAMED,
        INGESTED,
        samples=SAMPLE_FILES,
        cell_types=CELL_TYPES,
        reference_transforms=(
            [f"{CONFIG.reference}/transforms.json"] if CONFIG.reference else []
        ),
    output:
        folder=directory("<results>/export"),
    log:
        "<logs>/export.log",
    benchmark:
        "<logs>/benchmarks/export.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 10, minutes_per_gb=1),
    params:
        **step(
            "export",
            events=EVENTS,
            sources=[(sample.file, sample.dataset or None) for sample in SAMPLES],
            settings=CONFIG.export or Export(),
        ),
    shell:
        "{params.command} {log:q}"


if CONFIG.export:
    TARGETS += ["<results>/export"]
