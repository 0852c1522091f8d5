DRAFT = "<results>/annotation/draft.tsv"


rule draft_annotation:
    input:
        found=FOUND,
    output:
        draft=DRAFT,
    log:
        "<logs>/draft_annotation.log",
    benchmark:
        "<logs>/benchmarks/draft_annotation.tsv"
    localrule: True
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(500, 5),
    params:
        **step("draft_annotation"),
    shell:
        "{params.command} {log:q}"


rule annotate:
    input:
        **(
            {"names": CONFIG.annotation.names, "draft": DRAFT}
            if CONFIG.annotation.names
            else {}
        ),
        found=FOUND,
    output:
        table=CELL_TYPES,
    log:
        "<logs>/annotate.log",
    benchmark:
        "<logs>/benchmarks/annotate.tsv"
    priority: FIRST
    localrule: True
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(500, 5),
    params:
        **step("annotate"),
    shell:
        "{params.command} {log:q}"


if POPULATIONS:

    rule describe_gates:
        input:
            **POPULATIONS,
            cells=CELLS,
        output:
            built_in="<results>/annotation/built_in.tsv",
            section=directory("<results>/work/gates"),
        log:
            "<logs>/describe_gates.log",
        benchmark:
            "<logs>/benchmarks/describe_gates.tsv"
        priority: LONGEST
        conda:
            "../../envs/core.yaml"
        threads: 1
        resources:
            **needs(1500, 10, memory_per_mb=1),
        params:
            **step("describe_gates", seed=CONFIG.seed),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/annotation/built_in.tsv"]


rule describe_populations:
    input:
        **{"gates": "<results>/work/gates" for _ in POPULATIONS},
        cells=CELLS,
        cell_types=CELL_TYPES,
    output:
        section=figures("<results>/figures/populations", "Populations"),
    log:
        "<logs>/describe_populations.log",
    benchmark:
        "<logs>/benchmarks/describe_populations.tsv"
    priority: LONG
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=1.5),
    params:
        **step("describe_populations", clustering=CONFIG.clustering, seed=CONFIG.seed),
    shell:
        "{params.command} {log:q}"


TARGETS += [DRAFT, CELL_TYPES]
SECTIONS += ["<results>/figures/populations"]
