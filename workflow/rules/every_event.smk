# Given labels are tested if every sample has them; mixing them with predicted ones would be a bias.
LABELLED = [bool(sample.labels) for sample in SAMPLES]
LEVELS = ["lineage", "cell_type", "cluster"]
LEVELS += ["label"] if any(LABELLED) or CONFIG.reference else []
SUMMARIES = {level: f"<results>/work/summary/{level}.npz" for level in LEVELS}
TABLE_SUFFIXES = ["" if level == "cluster" else f"_{level}" for level in LEVELS]
TALLIES = {share: f"<results>/work/tallies/{share}.npz" for share in STORES.shares}
# A rule that reads sample files has this as its first input, so that they are not changed under it.
NAMED = "<results>/work/named.txt"

# Names and the sheet's columns are written too, but a change of them is left to `name_samples`.
for share, samples in STORES.shares.items():
    name = "apply" if share == "1" else f"apply_{share}"

    rule:
        name:
            name
        input:
            INGESTED,
            **POPULATIONS,
            cell_types=ancient(CELL_TYPES),
            model=MODEL,
            cells=CELLS,
        output:
            samples=[f"<results>/{SAMPLE_FILE[sample.name]}" for sample in samples],
            tally=TALLIES[share],
        log:
            f"<logs>/{name}.log",
        benchmark:
            f"<logs>/benchmarks/{name}.tsv"
        priority: FIRST
        conda:
            "../../envs/core.yaml"
        threads: 8
        resources:
            **needs(
                4000 + STORES.largest_megabytes,
                30 + 3 * STORES.gigabytes() // len(TALLIES),
            ),
        params:
            **step(
                "apply",
                unwatched={"metadata": METADATA},
                events={sample.name: STORES.path(sample) for sample in samples},
                outputs=CONFIG.outputs,
                label_column="label" if all(LABELLED) else "predicted_label",
                seed=CONFIG.seed,
            ),
        shell:
            "{params.command} {log:q}"


rule name_samples:
    input:
        list(TALLIES.values()),
        cell_types=CELL_TYPES,
    output:
        receipt=NAMED,
    log:
        "<logs>/name_samples.log",
    benchmark:
        "<logs>/benchmarks/name_samples.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10 + len(SAMPLES) // 100),
    params:
        **step(
            "name_samples", metadata=METADATA, files=SAMPLE_FILE, results=RUN.results
        ),
    shell:
        "{params.command} {log:q}"


rule summarise_samples:
    input:
        tallies=list(TALLIES.values()),
        cell_types=CELL_TYPES,
    output:
        summaries=list(SUMMARIES.values()),
        counts="<results>/populations/counts.tsv",
    log:
        "<logs>/summarise_samples.log",
    benchmark:
        "<logs>/benchmarks/summarise_samples.tsv"
    priority: FIRST
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=4),
    params:
        **step("summarise_samples", samples=list(METADATA)),
    shell:
        "{params.command} {log:q}"


rule tabulate_expression:
    input:
        tallies=list(TALLIES.values()),
        cell_types=CELL_TYPES,
    output:
        expression="<results>/populations/expression.tsv",
    log:
        "<logs>/tabulate_expression.log",
    benchmark:
        "<logs>/benchmarks/tabulate_expression.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(2000, 10 + STORES.gigabytes(), memory_per_mb=8),
    params:
        **step("tabulate_expression", events=dict(zip(METADATA, EVENTS))),
    shell:
        "{params.command} {log:q}"


rule count_neighbourhoods:
    input:
        tallies=list(TALLIES.values()),
        cells=CELLS,
    output:
        neighbourhoods="<results>/work/summary/neighbourhoods.npz",
    log:
        "<logs>/count_neighbourhoods.log",
    benchmark:
        "<logs>/benchmarks/count_neighbourhoods.tsv"
    priority: FIRST
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1500, 10, memory_per_mb=2),
    params:
        **step("count_neighbourhoods", samples=list(METADATA), seed=CONFIG.seed),
    shell:
        "{params.command} {log:q}"


TARGETS += [*SAMPLE_FILES, NAMED]
TARGETS += [f"<results>/populations/{table}.tsv" for table in ("counts", "expression")]
