"""How far a run has got, by stage, and how long the rest should take."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

LAST_STAGE = "Writing results"
STAGES: dict[str, dict[str, float]] = {
    "Simulating files": {"simulate": 3},
    "Reading and cleaning": {
        "plan": 1,
        "preflight": 1,
        "select_population": 1,
        "rna_denoise": 200,
        "ingest": 1,
    },
    "Fitting the model": {"merge": 2, "train": 12, "map_samples": 10},
    "Naming cells": {
        "embed": 12,
        "apply": 4,
        "annotate": 1,
        "summarise": 1,
        "count_neighbourhoods": 2,
    },
    "Testing": {
        "sample_view": 2,
        "compare": 4,
        "abundance_scores": 4,
        "differential_expression": 4,
        "clinical": 3,
        "trajectory": 40,
        "rna_check": 200,
        "rna": 10,
    },
    "Benchmarking": {"benchmark_skipped": 1, "benchmark_methods": 35, "benchmark": 10},
    LAST_STAGE: {"all": 0, "overview": 5, "describe": 5, "": 2},
}
"""By the start of a rule's name, the seconds that a job takes on a small cohort. Only their
proportions count: the run's own pace sets the scale."""
SECONDS_PER_MEGABYTE = {"ingest": 0.01, "apply": 0.025}
TRUST_SECONDS = 20
"""The expected pace weighs as much as this much work that was seen."""


@dataclass
class Job:
    stage: str
    seconds: float


def expected(rules: Mapping[int, str], megabytes: float) -> dict[int, Job]:
    """`rules` has each job's rule by its number, and `megabytes` the size of the cohort's files."""
    starts = [(start, stage) for stage, own in STAGES.items() for start in own]
    kinds = {
        number: next((start, stage) for start, stage in starts if rule.startswith(start))
        for number, rule in rules.items()
    }
    alike = Counter(kinds.values())
    return {
        number: Job(
            stage,
            STAGES[stage][start]
            + SECONDS_PER_MEGABYTE.get(start, 0) * megabytes / alike[start, stage],
        )
        for number, (start, stage) in kinds.items()
    }


class Progress:
    def __init__(self, jobs: Mapping[int, Job], cores: int) -> None:
        """Times are seconds from the run's start."""
        self.jobs = jobs
        self.stages = [name for name in STAGES if any(job.stage == name for job in jobs.values())]
        self.total, self.done = dict.fromkeys(self.stages, 0.0), dict.fromkeys(self.stages, 0.0)
        for job in jobs.values():
            self.total[job.stage] += job.seconds
        self.left = Counter(job.stage for job in jobs.values())
        # Most jobs wait for one another, so more cores than a few gain little.
        self.expected_pace, self.last_finish = 1 / min(cores, 3), 0.0

    def finish(self, number: int, now: float) -> str:
        """Returns the job's stage."""
        job = self.jobs[number]
        self.done[job.stage] += job.seconds
        self.left[job.stage] -= 1
        self.last_finish = now
        return job.stage

    @property
    def share(self) -> float:
        return sum(self.done.values()) / (sum(self.total.values()) or 1)

    def seconds_left(self, now: float) -> float:
        done = sum(self.done.values())
        pace = (self.last_finish + TRUST_SECONDS * self.expected_pace) / (done + TRUST_SECONDS)
        at_last_finish = (sum(self.total.values()) - done) * pace
        # A job that overruns must not bring the estimate to nothing.
        waited = now - self.last_finish
        return max(at_last_finish - waited, at_last_finish / 2, waited / 4)


def in_words(seconds: float) -> str:
    if seconds < 57.5:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"
