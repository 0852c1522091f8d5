from cytovi_workflow.analyses.clinical.outcomes import patients_of
from cytovi_workflow.analyses.rna.samples import citeseq_samples

if CONFIG.clinical:
    CLINICAL_TABLES = [
        "readouts",
        *(["classifier", "predictions"] if CONFIG.clinical.outcome else []),
    ]

    rule clinical:
        input:
            NAMED,
            INGESTED,
            cell_types=CELL_TYPES,
            cells=CELLS,
            sample_files=SAMPLE_FILES,
        output:
            **{name: f"<results>/clinical/{name}.tsv" for name in CLINICAL_TABLES},
            section=figures("<results>/figures/clinical", "Clinical read-outs"),
        log:
            "<logs>/clinical.log",
        benchmark:
            "<logs>/benchmarks/clinical.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(2000, 10, minutes_per_gb=0.2),
        params:
            **step(
                "clinical",
                events=EVENTS,
                patients=patients_of(SAMPLES, CONFIG.clinical.outcome),
                settings=CONFIG.clinical,
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/clinical/readouts.tsv"]
    SECTIONS += ["<results>/figures/clinical"]


if CONFIG.trajectory:

    rule trajectory:
        input:
            cell_types=CELL_TYPES,
            cells=CELLS,
        output:
            columns="<results>/work/trajectory.parquet",
            table="<results>/trajectory/cells.tsv",
            drivers="<results>/trajectory/drivers.tsv",
            trends="<results>/trajectory/trends.tsv",
            section=figures("<results>/figures/trajectory", "Trajectory"),
        log:
            "<logs>/trajectory.log",
        benchmark:
            "<logs>/benchmarks/trajectory.tsv"
        conda:
            "../../envs/trajectory.yaml"
        threads: 2
        resources:
            **needs(1500 + CONFIG.trajectory.cells // 30, 30, memory_per_mb=1.5),
        params:
            **step("trajectory", settings=CONFIG.trajectory, seed=CONFIG.seed),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/trajectory/drivers.tsv"]
    SECTIONS += ["<results>/figures/trajectory"]
    CELL_COLUMNS += ["<results>/work/trajectory.parquet"]


if CONFIG.rna:
    CITESEQ = citeseq_samples(SAMPLES)
    RNA_TRAINING = dict(
        epochs=CONFIG.rna.epochs, device=CONFIG.training.device, seed=CONFIG.seed
    )
    EVERY_EVENT = (
        {"samples": directory("<results>/rna/samples")}
        if CONFIG.rna.every_event
        else {}
    )

    rule rna:
        input:
            NAMED,
            cells=CELLS,
            sources=[sample.file for sample in CITESEQ],
            denoised=list(DENOISED.values()),
            citeseq_files=[SAMPLE_FILES[SAMPLES.index(sample)] for sample in CITESEQ],
            cytometry_files=[
                file
                for s, file in zip(SAMPLES, SAMPLE_FILES)
                if EVERY_EVENT and s not in CITESEQ
            ],
        output:
            **EVERY_EVENT,
            citeseq="<results>/rna/citeseq.h5ad",
            cohort="<results>/rna/cohort.h5ad",
            genes="<results>/rna/genes.tsv",
            correlations="<results>/rna/correlations.tsv",
            section=figures("<results>/figures/rna", "Imputed RNA"),
        log:
            "<logs>/rna.log",
        benchmark:
            "<logs>/benchmarks/rna.tsv"
        conda:
            "../../envs/core.yaml"
        threads: 2
        resources:
            **needs(4000, 30, minutes_per_gb=10),
        params:
            **step("rna", settings=CONFIG.rna, seed=CONFIG.seed),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/rna/genes.tsv"]
    SECTIONS += ["<results>/figures/rna"]


if CONFIG.rna and CONFIG.rna.denoise:

    rule rna_denoise:
        input:
            sources=[sample.file for sample in CITESEQ],
        output:
            copies=list(DENOISED.values()),
        log:
            "<logs>/rna_denoise.log",
        benchmark:
            "<logs>/benchmarks/rna_denoise.tsv"
        conda:
            "../../envs/model.yaml"
        threads: 4
        resources:
            **needs(4000, 240, memory_per_mb=10),
            **GPU,
        params:
            **step(
                "rna_denoise",
                batches=[s.batch for s in CITESEQ],
                genes=CONFIG.rna.genes,
                wanted=CONFIG.rna.asked,
                **RNA_TRAINING,
            ),
        shell:
            "{params.command} {log:q}"


if CONFIG.rna and CONFIG.rna.check:

    rule rna_check:
        input:
            citeseq="<results>/rna/citeseq.h5ad",
            genes="<results>/rna/genes.tsv",
        output:
            table="<results>/rna/check.tsv",
            section=figures("<results>/figures/rna_check", "RNA check"),
        log:
            "<logs>/rna_check.log",
        benchmark:
            "<logs>/benchmarks/rna_check.tsv"
        conda:
            "../../envs/model.yaml"
        threads: 4
        resources:
            **needs(4000, 240, memory_per_mb=10),
            **GPU,
        params:
            **step("rna_check", clustering=CONFIG.clustering, **RNA_TRAINING),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/rna/check.tsv"]
    SECTIONS += ["<results>/figures/rna_check"]
