from cytovi_workflow.benchmark import plan
from cytovi_workflow.config.model import Recipe
from cytovi_workflow.pipeline.software import PACKAGE

BENCHMARK = plan.with_cytonorm(CONFIG.benchmark, SAMPLES)
plan.refuse_impossible(BENCHMARK, SAMPLES)
INTEGRATION = plan.integration_plan(
    BENCHMARK, CONFIG.recipe, SAMPLES, mapped=bool(CONFIG.reference)
)
REFIT_RECIPE = plan.without_labels(CONFIG.recipe)
BENCHMARK_CELLS = {"total": BENCHMARK.cells, "seed": CONFIG.seed}


rule benchmark_methods:
    input:
        subsample=SUBSAMPLE,
    output:
        rows="<results>/work/benchmark/scores/{job}.json",
    log:
        "<logs>/benchmark_methods/{job}.log",
    benchmark:
        "<logs>/benchmarks/benchmark_methods/{job}.tsv"
    priority: LONG
    conda:
        "../../envs/model.yaml"
    threads: 1
    resources:
        **needs(3000, 60, memory_per_mb=12),
        **gpu_if(lambda wildcards: wildcards.job != "peers"),
    params:
        **step(
            "benchmark_methods",
            runs=lambda wildcards: INTEGRATION.jobs[wildcards.job],
            recipe=lambda wildcards: (
                Recipe() if wildcards.job == "peers" else REFIT_RECIPE
            ),
            covariate=plan.covariate_of_samples(
                BENCHMARK.integration.cycombine_covariate, SAMPLES
            ),
            settings=BENCHMARK.integration,
            **BENCHMARK_CELLS,
        ),
    shell:
        "{params.command} {log:q}"


rule benchmark_mario_input:
    input:
        subsample=SUBSAMPLE,
    output:
        arrays=temp("<results>/work/benchmark/mario_input/{run}.npz"),
    log:
        "<logs>/benchmark_mario_input/{run}.log",
    benchmark:
        "<logs>/benchmarks/benchmark_mario_input/{run}.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1000, 10, memory_per_mb=2),
    params:
        **step(
            "benchmark_mario_input",
            scaling=lambda wildcards: INTEGRATION.mario[wildcards.run].scaling,
            **BENCHMARK_CELLS,
        ),
    shell:
        "{params.command} {log:q}"


rule benchmark_mario:
    input:
        arrays="<results>/work/benchmark/mario_input/{run}.npz",
    output:
        embedding="<results>/work/benchmark/mario/{run}.npz",
    log:
        "<logs>/benchmark_mario/{run}.log",
    benchmark:
        "<logs>/benchmarks/benchmark_mario/{run}.tsv"
    conda:
        "../../envs/mario.yaml"
    threads: 1
    resources:
        **needs(4000, 120),
    params:
        python=BENCHMARK.integration.mario_python,
        script=lambda wildcards, threads: str(
            PACKAGE / "benchmark/comparators/mario.py"
        ),
        seed=lambda wildcards: INTEGRATION.mario[wildcards.run].seed,
        versions=lambda wildcards: RUN.pins(rules.benchmark_mario.rule),
    # An empty output marks a crash, which must not stop the other methods.
    shell:
        "{params.python:q} -I {params.script:q} {input:q} {output:q} {params.seed} > {log:q} 2>&1"
        " || : > {output:q}"


if INTEGRATION.finished or INTEGRATION.jobs or INTEGRATION.mario:

    rule benchmark_integration:
        input:
            subsample=SUBSAMPLE,
            cells=CELLS,
            scored=[
                f"<results>/work/benchmark/scores/{job}.json"
                for job in INTEGRATION.jobs
            ],
            matched=[
                f"<results>/work/benchmark/mario/{run}.npz"
                for run in INTEGRATION.mario
            ],
        output:
            table="<results>/benchmark/integration.tsv",
            markers="<results>/benchmark/integration_markers.tsv",
            section=figures(
                "<results>/figures/benchmark_integration", "Benchmark: integration"
            ),
        log:
            "<logs>/benchmark_integration.log",
        benchmark:
            "<logs>/benchmarks/benchmark_integration.tsv"
        priority: LONG
        conda:
            "../../envs/model.yaml"
        threads: 1
        resources:
            **needs(2000, 30, memory_per_mb=0.5),
        params:
            **step(
                "benchmark_integration",
                finished=INTEGRATION.finished,
                # Not an input: deleting the logs must not make the model train again.
                training_cost=None if CONFIG.reference else str(rules.train.benchmark),
                mario=list(INTEGRATION.mario.values()),
                settings=BENCHMARK.integration,
                **BENCHMARK_CELLS,
            ),
        shell:
            "{params.command} {log:q}"

    TARGETS += ["<results>/benchmark/integration.tsv"]
    SECTIONS += ["<results>/figures/benchmark_integration"]


rule benchmark_imputation:
    input:
        subsample=SUBSAMPLE,
    output:
        table="<results>/benchmark/imputation.tsv",
        section=figures(
            "<results>/figures/benchmark_imputation", "Benchmark: imputation"
        ),
    log:
        "<logs>/benchmark_imputation.log",
    benchmark:
        "<logs>/benchmarks/benchmark_imputation.tsv"
    priority: LONGEST
    conda:
        "../../envs/model.yaml"
    threads: 1
    resources:
        **needs(3000, 20 * BENCHMARK.seeds, memory_per_mb=2),
        **gpu_if(
            lambda wildcards: plan.imputation_refits(
                BENCHMARK.imputation, INPUTS.panels_differ
            )
        ),
    params:
        **step(
            "benchmark_imputation",
            settings=BENCHMARK.imputation,
            recipe=REFIT_RECIPE,
            total=BENCHMARK.cells,
            seeds=BENCHMARK.seeds,
        ),
    shell:
        "{params.command} {log:q}"


rule benchmark_runtime:
    input:
        subsample=SUBSAMPLE,
    output:
        rows="<results>/work/benchmark/runtime/{method}.json",
    log:
        "<logs>/benchmark_runtime/{method}.log",
    benchmark:
        "<logs>/benchmarks/benchmark_runtime/{method}.tsv"
    conda:
        "../../envs/model.yaml"
    threads: 1
    resources:
        **needs(
            8000, 10 + BENCHMARK.runtime.limit_minutes * len(BENCHMARK.runtime.cells)
        ),
        **gpu_if(lambda wildcards: wildcards.method in plan.TRAINED),
    params:
        **step(
            "benchmark_runtime",
            method=lambda wildcards: wildcards.method,
            sizes=BENCHMARK.runtime,
            settings=BENCHMARK.integration,
            recipe=REFIT_RECIPE,
        ),
    shell:
        "{params.command} {log:q}"


rule benchmark_runtime_curve:
    input:
        measured=[
            f"<results>/work/benchmark/runtime/{method}.json"
            for method in plan.timed_methods(BENCHMARK)
        ],
    output:
        table="<results>/benchmark/runtime.tsv",
        section=figures("<results>/figures/benchmark_runtime", "Benchmark: runtime"),
    log:
        "<logs>/benchmark_runtime_curve.log",
    benchmark:
        "<logs>/benchmarks/benchmark_runtime_curve.tsv"
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        **needs(1000, 5),
    params:
        **step("benchmark_runtime_curve"),
    shell:
        "{params.command} {log:q}"


rule benchmark_predictive:
    input:
        subsample=SUBSAMPLE,
        model=MODEL,
    output:
        table="<results>/benchmark/predictive_check.tsv",
        section=figures(
            "<results>/figures/benchmark_predictive_check",
            "Benchmark: predictive check",
        ),
    log:
        "<logs>/benchmark_predictive.log",
    benchmark:
        "<logs>/benchmarks/benchmark_predictive.tsv"
    conda:
        "../../envs/model.yaml"
    threads: 1
    resources:
        **needs(3000, 15, memory_per_mb=2),
    params:
        **step("benchmark_predictive", **BENCHMARK_CELLS),
    shell:
        "{params.command} {log:q}"


rule benchmark_robustness:
    input:
        subsample=SUBSAMPLE,
    output:
        table="<results>/benchmark/robustness_{study}.tsv",
        section=figures(
            "<results>/figures/benchmark_robustness_{study}", "Benchmark: {study}"
        ),
    log:
        "<logs>/benchmark_robustness/{study}.log",
    benchmark:
        "<logs>/benchmarks/benchmark_robustness/{study}.tsv"
    conda:
        "../../envs/model.yaml"
    threads: 1
    resources:
        **needs(3000, 60 * BENCHMARK.seeds, memory_per_mb=2),
        **GPU,
    params:
        **step(
            "benchmark_robustness",
            study=lambda wildcards: wildcards.study,
            settings=lambda wildcards: plan.study_settings(BENCHMARK, wildcards.study),
            recipe=REFIT_RECIPE,
        ),
    shell:
        "{params.command} {log:q}"


for name in plan.further_benchmarks(BENCHMARK, mapped=bool(CONFIG.reference)):
    TARGETS += [f"<results>/benchmark/{name}.tsv"]
    SECTIONS += [f"<results>/figures/benchmark_{name}"]
