from cytovi_workflow.simulate.design import is_simulated, specimen_of, truth_path

SIMULATED = list(filter(is_simulated, SAMPLES)) if CONFIG.simulate else []

if SIMULATED:

    rule simulate:
        output:
            files=[sample.file for sample in SIMULATED],
            labels=[sample.labels for sample in SIMULATED if sample.labels],
            truth=[str(truth_path(s.file)) for s in SIMULATED if CONFIG.simulate.truth],
        log:
            "<logs>/simulate.log",
        benchmark:
            "<logs>/benchmarks/simulate.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(4000, 20),
        params:
            **step(
                "simulate",
                specimens=list(map(specimen_of, SIMULATED)),
                settings=CONFIG.simulate,
            ),
        shell:
            "{params.command} {log:q}"
