"""Submit the jobs that are due in a few groups, since each submission waits in the queue.

A rule's `group:` would not do. It is fixed whatever is due, joins only jobs that read each other's
files, sums their GPUs, and on a failure deletes what the finished ones wrote.
"""

import os
from collections.abc import Collection, Iterable
from typing import Any

import snakemake.api  # noqa: F401  Its modules import each other, and load only in this order.
from snakemake.dag import DAG
from snakemake.iocontainers import ResourceList
from snakemake.jobs import GroupJob
from snakemake.target_jobs import TargetSpec

from cytovi_workflow.pipeline.sharing import Need, Task, share_out, together

DEFAULT_CORES = 4
SIZES = {"_cores", "_nodes", "runtime", "tmpdir"}
SIZES |= {name + unit for name in ("mem", "disk") for unit in ("", "_mb", "_mib")}
MEMORY_VARIABLE = "CYTOVI_ALLOCATED_MB"
ENDED = "ended"
RULE_FOLDERS: set[str] = set()

_snakemakes_groups = DAG.update_groups


def _is_ours(rule: Any) -> bool:
    """Not a rule of a workflow that has this one as a module."""
    return str(rule.basedir) in RULE_FOLDERS


def _is_last(job: Any) -> bool:
    """Of its submission: the memory of later steps follows the size of the subsample."""
    return job.rule.params.get("step") == "merge"


def _need(job: Any) -> Need:
    """A size that a site's formula cannot work out yet is text."""
    sizes = (job.resources.get(name) for name in ("mem_mb", "runtime"))
    return Need(job.threads, *(size if isinstance(size, int) else 0 for size in sizes))


def _wishes(job: Any) -> dict[str, Any]:
    """The partition, account, GPU and so on: what jobs must agree on to share a submission."""
    return {name: value for name, value in job.resources.items() if name not in SIZES}


def _cores(workflow: Any) -> int:
    return workflow.global_resources.get("_cores").value or DEFAULT_CORES


def with_site_sizes(wishes: dict[str, Any], need: Need) -> dict[str, Any]:
    """The plugin prefers a site's sizes per CPU or task to a job's own, so raise them to those."""
    asked = wishes | {"_cores": need.cores, "mem_mb": need.memory_mb, "runtime": need.minutes}
    cpus = need.cores
    for name in ["cpus_per_gpu"] * _has_gpu(wishes) + ["cpus_per_task"]:
        if site := wishes.get(name):
            # A negative number means that the site allows no such option.
            asked[name] = max(site, need.cores) if site > 0 else site
            cpus = max(asked[name], 1)
    if site := wishes.get("mem_mb_per_cpu"):
        asked["mem_mb_per_cpu"] = max(site, -(-need.memory_mb // cpus))
    return asked


def _has_gpu(wishes: dict[str, Any]) -> bool:
    return bool(wishes.get("gpu")) or "gpu" in wishes.get("gres", "")


class Submission(GroupJob):
    """Keeps the work of jobs that finished, and is tried again with only the others."""

    is_local = False
    _resources: dict[str, Any] | None

    def __init__(self, jobs: Iterable[Any], limits: Any) -> None:
        super().__init__("", frozenset(jobs), limits)
        self.finalize()
        ends = self.toposorted[0], list(filter(_is_last, self)) or self.toposorted[-1]
        first, last = (
            min((-self.dag.priority(job), job.rule.name) for job in end)[1] for end in ends
        )
        self.groupid = first if first == last else f"{first}_to_{last}"
        self.left = list(self)
        self.was_sent = False
        self.failure: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return self.groupid

    @property
    def rules(self) -> set[str]:
        return {job.rule.name for job in self.left}

    def get_target_spec(self) -> list[Any]:
        return [TargetSpec(job.rule.name, job.wildcards_dict) for job in self.left]

    @property
    def resources(self) -> Any:
        if self._resources is None:
            levels = (
                [_need(job) for job in level if job in self.left] for level in self.toposorted
            )
            need = together(filter(None, levels), _cores(self.dag.workflow))
            most = self.global_resources.get("mem_mb").value or need.memory_mb
            need = Need(need.cores, min(need.memory_mb, most), need.minutes)
            self._resources = with_site_sizes(_wishes(self.left[0]), need) | {"_nodes": 1}
        return ResourceList(fromdict=self._resources)

    def register(self, external_jobid: str | None = None) -> None:
        """Marks the outputs as incomplete."""
        self.was_sent = True
        for job in self.left:
            job.register(external_jobid=external_jobid)

    def log_error(self, msg: str | None = None, **details: Any) -> None:
        """Told in `postprocess`, which finds out where the work stopped."""
        sizes = ", ".join(f"{name}={self.resources[name]}" for name in ("mem_mb", "runtime"))
        self.failure = details | {"msg": f"Submission {self.name} ({sizes}): {msg or 'failed'}"}

    async def _has_finished(self, job: Any) -> bool:
        return (
            self.was_sent
            and self.dag.workflow.persistence.external_jobids(job) == [ENDED]
            and all([await file.exists() for file in job.output])
        )

    async def postprocess(self, error: bool = False, **options: Any) -> None:
        if self.dag.workflow.remote_exec:
            return  # The process on the login node does it.
        if not error:
            await super().postprocess(**options)
            return
        finished = [job for job in self.left if await self._has_finished(job)]
        self.left = [job for job in self.left if job not in finished] or [finished.pop()]
        self.was_sent = False
        for job in finished:
            await job.postprocess(check_output_mtime=False, **options)
        for job in self.left:
            if self.dag.dependencies[job].keys().isdisjoint(self.left):
                job.log_error(**self.failure)
            await job.postprocess(error=True, **options)


def _tasks(dag: Any) -> dict[Any, Task]:
    """Another workflow's jobs and groups stay as they are, as do all if the DAG can change."""
    units = {job: dag._group.get(job, job) for job in dag.needrun_jobs()}
    can_share = not any(rule.is_checkpoint for rule in dag.workflow.rules)
    tasks: dict[Any, Task] = {}
    for job, unit in units.items():
        members = unit.jobs if unit.is_group() else [job]
        before = {units[x] for member in members for x in dag.dependencies[member] if x in units}
        after = frozenset(before - {unit})
        if unit is job and _is_ours(job.rule) and can_share and not _has_gpu(_wishes(job)):
            kind = frozenset((name, str(value)) for name, value in _wishes(job).items())
            written_at = job.rule.snakefile, job.rule.lineno
            tasks[job] = Task(after, kind, written_at, _need(job), _is_last(job))
        else:
            tasks[unit] = Task(after)
    return tasks


def _submit_together(dag: Any, jobs: Collection[Any]) -> None:
    submission = Submission(jobs, dag.workflow.global_resources)
    for job in jobs:
        job.group, dag._group[job] = submission.name, submission


def _keep_to_allocation(workflow: Any) -> None:
    """On a node, Snakemake would use all its cores and memory, and stop at the first failure."""
    workflow.execution_settings.keep_going = True
    if cores := int(os.environ.get("SLURM_CPUS_PER_TASK", 0)):
        workflow.global_resources["_cores"] = cores
    # The plugin hides Slurm's variables from the process that runs the jobs.
    given = os.environ.get("SLURM_MEM_PER_NODE") or cores * int(os.getenv("SLURM_MEM_PER_CPU", 0))
    if memory := int(os.environ.setdefault(MEMORY_VARIABLE, str(given))):
        workflow.global_resources["mem_mb"] = memory


def _leave_outputs_marked(persistence: Any) -> None:
    """Only the login node records a job's settings. If the run is stopped before it has, outputs
    without the mark would pass for those of any settings."""

    async def finished(job: Any) -> None:
        persistence.started(job, external_jobid=ENDED)

    persistence.finished = finished


def _update_groups(dag: Any) -> None:
    workflow = dag.workflow
    for job, group in dag._group.items():
        if isinstance(group, Submission):
            job.group = None
    _snakemakes_groups(dag)
    ours = {job for job in dag.needrun_jobs() if _is_ours(job.rule) and job.group is None}
    if not ours:
        return
    if workflow.remote_exec:
        _keep_to_allocation(workflow)
        _leave_outputs_marked(workflow.persistence)
        if workflow.non_local_exec:
            _submit_together(dag, ours)
    # In a dry run, only this setting shows that the real one would go to a cluster.
    elif workflow.non_local_exec or (workflow.dryrun and workflow.execution_settings.use_threads):
        if workflow.executor_plugin.name == "slurm":
            from cytovi_workflow.pipeline.slurm import repair

            repair(workflow.executor_settings)
        for jobs in share_out(_tasks(dag), _cores(workflow)):
            if any(job in ours and job.rule.name not in workflow._localrules for job in jobs):
                _submit_together(dag, jobs)


def group_submissions(workflow: Any) -> None:
    """Of every rule that is written in the folder being read, under whatever name it is used."""
    RULE_FOLDERS.add(str(workflow.current_basedir))
    DAG.update_groups = _update_groups
