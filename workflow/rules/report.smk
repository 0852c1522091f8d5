rule report:
    input:
        sections=SECTIONS,
        cohort=COHORT,
        templates=[
            LIBRARY / "report" / name for name in ["page.html", "page.css", "tables.js", "explorer.js"]
        ],
    output:
        page=report("<results>/report.html", caption="../report/page.rst", category="Report", labels={"page": "Full report"}),
    params:
        **step("report", title=CONFIG.report.title, cells=CONFIG.report.cells, seed=CONFIG.seed),
    log:
        "<logs>/report.log",
    benchmark:
        "<logs>/benchmarks/report.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=1),
    shell:
        "{params.command} {log:q}"


TARGETS += ["<results>/report.html"]
