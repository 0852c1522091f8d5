if CONFIG.reference:

    rule map_samples:
        input:
            subsample=SUBSAMPLE,
            reference=REFERENCE,
            definitions=CONFIG.annotation.files,
        output:
            model=directory(MODEL),
            cells=CELLS,
            found=FOUND,
            drift="<results>/mapping/drift.tsv",
            markers="<results>/mapping/markers.tsv",
            section=figures("<results>/figures/mapping", "Mapping"),
        log:
            "<logs>/map_samples.log",
        benchmark:
            "<logs>/benchmarks/map_samples.tsv"
        priority: FIRST
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(2000, 30, memory_per_mb=16 + 2 * CONFIG.outputs.predictive_draws),
        params:
            **step(
                "map_samples",
                settings=CONFIG.mapping,
                naming=CONFIG.naming(MARKER_CLASSES),
                outputs=CONFIG.outputs,
                landmarks=CONFIG.clustering.cells,
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/mapping/drift.tsv"]
    SECTIONS += ["<results>/figures/mapping"]

else:

    rule build_reference:
        input:
            cell_types=CELL_TYPES,
            cells=CELLS,
            model=MODEL,
        output:
            reference=directory("<results>/reference"),
        log:
            "<logs>/build_reference.log",
        benchmark:
            "<logs>/benchmarks/build_reference.tsv"
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(1500, 10, memory_per_mb=1.5),
        params:
            **step("build_reference", seed=CONFIG.seed),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/reference"]
