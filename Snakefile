from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"


with recovery.plain_errors():

    include: "workflow/rules/simulate.smk"
    include: "workflow/rules/inputs.smk"
    include: "workflow/rules/ingest.smk"
    include: "workflow/rules/model.smk"
    include: "workflow/rules/benchmark.smk"
    include: "workflow/rules/populations.smk"
    include: "workflow/rules/every_event.smk"
    include: "workflow/rules/subset.smk"
    include: "workflow/rules/differential.smk"
    include: "workflow/rules/reference.smk"
    include: "workflow/rules/analyses.smk"
    include: "workflow/rules/cohort.smk"
    include: "workflow/rules/export.smk"
    include: "workflow/rules/provenance.smk"
    include: "workflow/rules/report.smk"


RUN.watch_steps()


rule all:
    default_target: True
    input:
        TARGETS,
