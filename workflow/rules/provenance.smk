from snakemake import __version__ as snakemake_version

from cytovi_workflow.pipeline.software import workflow_version
from cytovi_workflow.pipeline.settings import named_files

SOURCES = [(sample.name, INPUTS.source(sample)) for sample in SAMPLES]


rule provenance:
    input:
        INGESTED,
        named_files=named_files(CONFIG),
        sample_files=INPUTS.other_files,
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
            events=EVENTS,
            sources=SOURCES,
            config=CONFIG,
            memory=f"{WORK}/checksums.json",
            workflow=lambda wildcards: {
                "cytovi-workflow": workflow_version(),
                "snakemake": snakemake_version,
            },
        ),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/provenance"]
