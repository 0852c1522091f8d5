OVERVIEW = {
    name: f"<results>/figures/{name}"
    for name in ["cohort", "training", "correction", "clusters"]
    if name != "training" or not CONFIG.reference
}


rule overview:
    input:
        cells=CELLS,
        model=MODEL,
        events=EVENTS,
    output:
        **{name: figures(folder, name.title()) for name, folder in OVERVIEW.items()},
    log:
        "<logs>/overview.log",
    benchmark:
        "<logs>/benchmarks/overview.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(3500, 15),
    params:
        **step(
            "overview",
            clustering=CONFIG.clustering,
            biaxial=CONFIG.report.biaxial,
            simulated=len(SIMULATED),
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


# In the order of the methods: the data, the model, what was found with it, and benchmarks.
BEFORE_MODEL = [OVERVIEW["cohort"], "<results>/figures/input"]
BEFORE_MODEL += [folder for folder in SECTIONS if folder == "<results>/figures/mapping"]
AFTER_MODEL = sorted(
    SECTIONS, key=lambda folder: Path(folder).name.startswith("benchmark_")
)


rule report:
    input:
        sections=list(dict.fromkeys([*BEFORE_MODEL, *OVERVIEW.values(), *AFTER_MODEL])),
        cohort=COHORT,
        templates=[
            LIBRARY / "report" / name
            for name in ["page.html", "page.css", "tables.js", "explorer.js"]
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
            seed=CONFIG.seed,
        ),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/report.html"]
