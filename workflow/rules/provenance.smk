from snakemake import __version__ as snakemake_version

from cytovi_workflow.pipeline.rules import workflow_version

SOURCES = [
    (sample.name, SOURCE_FILES.get(sample.key, sample.file)) for sample in SAMPLES
]


rule provenance:
    input:
        events=EVENTS,
        other_files=lambda wildcards: [
            *filter(None, [CONFIG.samples, CONFIG.markers]),
            *sorted(set(all_files(wildcards)) - {file for _, file in SOURCES}),
        ],
    output:
        folder=directory("<results>/provenance"),
    log:
        "<logs>/provenance.log",
    benchmark:
        "<logs>/benchmarks/provenance.tsv"
    conda:
        "../../envs/model.yaml"
    threads: 1
    resources:
        **needs(1000, 10),
    params:
        **step(
            "provenance",
            sources=SOURCES,
            config=CONFIG,
            workflow=lambda wildcards: {
                "cytovi-workflow": workflow_version(),
                "snakemake": snakemake_version,
            },
        ),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/provenance"]
