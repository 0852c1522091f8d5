from cytovi_workflow.report.order import in_reading_order
from cytovi_workflow.sheets.levels import compared_columns

OVERVIEW = {
    "cohort": figures("<results>/figures/cohort", "Cohort"),
    "correction": figures("<results>/figures/correction", "Correction"),
}
if not CONFIG.reference:
    OVERVIEW["training"] = figures("<results>/figures/training", "Training")


rule overview:
    input:
        INGESTED,
        cells=CELLS,
        model=MODEL,
    output:
        **OVERVIEW,
    log:
        "<logs>/overview.log",
    benchmark:
        "<logs>/benchmarks/overview.tsv"
    priority: LONGEST
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(3500, 15),
    params:
        **step(
            "overview",
            events=EVENTS,
            biaxial=CONFIG.report.biaxial,
            simulated=len(SIMULATED),
            donors=[sample.metadata.get("donor", "") for sample in SAMPLES],
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


rule report:
    input:
        sections=in_reading_order([*OVERVIEW.values(), *SECTIONS]),
        cohort=COHORT,
        cell_types=CELL_TYPES,
        counts="<results>/populations/counts.tsv",
        templates=[
            LIBRARY / "report/page.html",
            *sorted(LIBRARY.glob("report/*.css")),
            *sorted(LIBRARY.glob("report/*.js")),
        ],
    output:
        page=report(
            "<results>/report.html",
            caption="../report/page.rst",
            category="Report",
            labels={"page": "Full report"},
        ),
    log:
        "<logs>/report.log",
    benchmark:
        "<logs>/benchmarks/report.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=1),
    params:
        **step(
            "report",
            title=CONFIG.report.title,
            cells=CONFIG.report.cells,
            compared=compared_columns(SAMPLES, CONFIG.comparisons.values()),
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/report.html"]
