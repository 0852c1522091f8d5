"""One run of Snakemake, as the rules see it."""

import atexit
import gc
import os
import sys
import time
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from snakemake.io import IOFile, directory, report
from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod

from cytovi_workflow.core.errors import some
from cytovi_workflow.pipeline import recovery
from cytovi_workflow.pipeline.event_stores import EventStores
from cytovi_workflow.pipeline.forking import Server
from cytovi_workflow.pipeline.resources import gpu_resources, site_of, use_site_environment
from cytovi_workflow.pipeline.results_folder import Outlook, ResultsFolder
from cytovi_workflow.pipeline.rules import LAUNCH, given_file_stamp, step_params
from cytovi_workflow.pipeline.settings import remember, settings_of
from cytovi_workflow.pipeline.software import installed, pinned, software_of
from cytovi_workflow.pipeline.submissions import group_submissions
from cytovi_workflow.pipeline.written import names_within

WATCHERS: list[Callable[["Run"], None]] = []
"""Told of each run that this process starts."""


def figures(folder: str, category: str) -> Any:
    """A section's folder, as an output that `snakemake --report` lists file by file."""
    return report(
        directory(folder),
        patterns=["{name}.{format,png|pdf|tsv}"],
        caption="../report/figure.rst",
        category=category,
        labels={"name": "{name}", "format": "{format}"},
    )


def _is_step(rule: Any) -> bool:
    return "fingerprint" in dict(rule.params.items())


def _can_fork(workflow: Any) -> bool:
    """Whether jobs may run on this machine, in this environment, and by our own rules."""
    return (
        sys.platform == "linux"
        and workflow.is_main_process
        and workflow.modifier.is_main_snakefile()
        and not workflow.resource_settings.nodes
        and not workflow.output_settings.dryrun
        and not workflow.deployment_settings.deployment_method
    )


class Run:
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self.workflow, self.pathvars, self.started = workflow, workflow.pathvars, time.time()
        self.server = Server([sys.executable, *LAUNCH]) if _can_fork(workflow) else None
        if self.server:
            # While Snakemake works out what is due: what first runs and reruns begin with.
            self.server.preload(["ingest", "compare"])
        # Or the collector would walk through Snakemake's own modules again and again.
        gc.freeze()
        if workflow.is_main_process:
            recovery.release_stale_lock()
        self.config = settings_of(config, workflow.configfiles, workflow.config_settings.config)
        self.results = Path(self.pathvars.apply("<results>"))
        self.use_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        self.step = partial(step_params, self.use_conda, str(self.results))
        self.can_make, self.software = cache(self._can_make), cache(self._software)
        self.site = site_of(workflow.resource_settings.default_resources)
        group_submissions(workflow)
        for watcher in WATCHERS:
            watcher(self)

    def tell(self, text: str) -> None:
        """Log what `cytovi-workflow run` shows too."""
        if text:
            logger.info(text, extra={"is_for_user": True})

    def due_jobs(self) -> dict[int, Any]:
        return {job.jobid: job for job in self.workflow.dag.needrun_jobs()}

    @cached_property
    def report_sections(self) -> list[Path]:
        """Empty if this run stops short of the report."""
        reports = (job for job in self.workflow.dag.jobs if job.rule.name == "report")
        return [Path(folder).absolute() for job in reports for folder in job.input.sections]

    def given_megabytes(self) -> float:
        ingests = (job for job in self.workflow.dag.jobs if job.rule.name == "ingest")
        files = {Path(path) for job in ingests for path in job.input}
        return sum(file.stat().st_size for file in files if file.is_file()) / 1e6

    def gpu_if(self, wanted: Callable[[Any], bool] = lambda wildcards: True) -> dict[str, Any]:
        """Among a rule's resources, asks for a GPU for the jobs whose wildcards are `wanted`."""
        return gpu_resources(
            self.site,
            lambda wildcards: self.config.training.device != "cpu" and wanted(wildcards),
        )

    @cached_property
    def _outputs(self) -> tuple[set[Path], list[Any]]:
        """Of all rules: those that are named in full, and the patterns."""
        outputs = [output for rule in self.workflow.rules for output in rule.output]
        patterns = [output for output in outputs if output.contains_wildcard()]
        return set(map(Path, outputs)) - set(map(Path, patterns)), patterns

    def _can_make(self, path: str) -> bool:
        named, patterns = self._outputs
        return Path(path) in named or any(pattern.match(path) for pattern in patterns)

    def pins(self, rule: Any) -> dict[str, str]:
        """Of the rule's conda file. An environment that is given by name has none."""
        if not (file := getattr(rule.expand_conda_env({}), "file", None)):
            return {}
        with self.workflow.sourcecache.open(file) as environment:
            return pinned(environment.read())

    def _software(self, rule: Any) -> str:
        if rule.params.step == "provenance":  # It records the versions of all.
            steps = filter(_is_step, self.workflow.rules)
            return " ".join(
                sorted({self.software(x) for x in steps if x.params.step != "provenance"})
            )
        return software_of(rule.params.step, self.pins(rule).get if self.use_conda else installed)

    def watch_steps(self) -> None:
        """Rerun a step when its software or a user's file changes, even to an older one."""

        def stamps_for(rule: Any) -> Callable[[Any], str]:
            def stamps(wildcards: Any) -> str:
                inputs = map(str, rule.expand_input(dict(wildcards.items()))[0])
                return given_file_stamp(path for path in inputs if not self.can_make(path))

            return stamps

        def software_for(rule: Any) -> Callable[[Any], str]:
            return lambda wildcards: self.software(rule)

        steps = list(filter(_is_step, self.workflow.rules))
        with recovery.plain_errors():
            use_site_environment(steps, self.site)
        for rule in steps:
            if "given_files" not in dict(rule.params.items()):
                rule.set_params(given_files=stamps_for(rule), software=software_for(rule))

    def _outlook(self, targets: Iterable[str], stores: Iterable[str]) -> Outlook:
        def names(paths: Iterable[str | Path]) -> set[str]:
            return set(names_within(self.results, paths))

        dag = self.workflow.dag
        return Outlook(
            due=names(p for job in dag.needrun_jobs() if _is_step(job.rule) for p in job.output),
            needed=names({str(path) for job in dag.jobs for path in (*job.input, *job.output)})
            | names(stores),
            targets=names(map(self.pathvars.apply, targets)),
            optional=names(self._outputs[0]),
            can_make=lambda name: self.can_make(str(self.results / name)),
        )

    def start(self, targets: Iterable[str], stores: EventStores) -> None:
        """Once preflight has passed, so that a refused run changes nothing."""
        if self.workflow.touch:
            return
        self._speed_up_local_jobs()
        folder = ResultsFolder(self.results.absolute(), self._forget)
        atexit.register(_finish, folder)
        logs = [Path(log).absolute() for log in self._due_logs()]
        atexit.register(recovery.tell_of_unused_gpu, logs, self.started)
        dag = self.workflow.dag
        stores.tidy(
            {Path(p): dag.reason(job).forced for job in dag.needrun_jobs() for p in job.output}
        )
        if removed := folder.prepare(self._outlook(targets, stores.paths)):
            self.tell(f"Removed results that are no longer made: {some(removed)}.")
        if notice := _notice(folder):
            logger.warning(notice)
        remember(self.config, self.results)

    def _speed_up_local_jobs(self) -> None:
        if not self.workflow.local_exec:
            return
        # It is meant for a cluster's queue, and its timer would hold up the run's end by a second.
        self.workflow.scheduler.job_rate_limiter = None
        if self.server:
            due = {job.rule for job in self.workflow.dag.needrun_jobs() if _is_step(job.rule)}
            self.server.preload(rule.params.step for rule in due)
            for rule in due:
                self.server.take_over(rule, rule.params.step)

    def _forget(self, name: str) -> None:
        self.workflow.persistence.cleanup_metadata(IOFile(str(self.results / name)))

    def _due_logs(self) -> list[str]:
        return [path for job in self.workflow.dag.needrun_jobs() for path in job.log]

    def job_errors(self, is_brief: bool = False) -> str:
        return recovery.logged_errors(self._due_logs(), self.started, is_brief)

    def explain_failure(self) -> None:
        if errors := self.job_errors():
            logger.error(errors)


def _notice(folder: ResultsFolder) -> str:
    kept = some(os.path.relpath(path) for path in folder.set_aside)
    return kept and f"Files that may hold your own work were kept, not overwritten: {kept}."


def _finish(folder: ResultsFolder) -> None:
    """As an exit hook, since an interrupted run calls none of Snakemake's."""
    folder.put_back()
    if notice := _notice(folder):
        print(notice, file=sys.stderr)
