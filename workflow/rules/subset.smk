from cytovi_workflow.pipeline.safe_names import parent_results

if CONFIG.population:
    PARENT = parent_results(
        CONFIG.population.results, workflow.pathvars.apply("<results>")
    )

    rule select_population:
        input:
            cell_types=list(PARENT.glob("annotation/cell_types.tsv")),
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
            **step(
                "select_population",
                settings=CONFIG.population,
                seen=f"{WORK}/clusterings_used",
            ),
        shell:
            "{params.command} {log:q}"
