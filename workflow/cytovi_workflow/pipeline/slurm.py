"""Repairs to Snakemake's Slurm plugin, which as of 2.8 waits for ever for some jobs that ended."""

import subprocess
from functools import cache
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake_executor_plugin_slurm.job_status_query import (
    query_job_status,
    query_job_status_squeue,
)

PERHAPS_REQUEUED = {"PREEMPTED", "NODE_FAIL"}
"""The plugin takes it that Slurm starts such a job again, which is up to the site."""
LONGEST_PAUSE_SECONDS = 30
"""Between status checks. The plugin's pause grows to three minutes while a job is queued."""


def ask(*command: str) -> subprocess.CompletedProcess[str]:
    """Run one of Slurm's commands, which a site may not have."""
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def keeps_accounts() -> bool:
    return ask("sacct", "--noheader", "--allocations", "--starttime=now").returncode == 0


class JobStates:
    """The plugin's status query, with every job that has ended in a state that it acts on."""

    def __init__(self) -> None:
        self.once_in_queue: set[str] = set()

    async def __call__(self, command: str, logger: Any) -> tuple[dict[str, str] | None, Any]:
        squeue = query_job_status_squeue(command.split()[-1])
        states, seconds = await query_job_status(command, logger)
        if states is None:
            command = squeue
            states, seconds = await query_job_status(command, logger)
        if states is None:
            return None, None
        # sacct prints "CANCELLED by 1000".
        states = {job: state.partition(" ")[0] for job, state in states.items()}
        if command == squeue:
            # The queue forgets a job some time after its end.
            states = dict.fromkeys(self.once_in_queue, "FAILED") | states
            self.once_in_queue |= set(states)
        if doubtful := [job for job, state in states.items() if state in PERHAPS_REQUEUED]:
            queue, _ = await query_job_status(squeue, logger)
            for job in doubtful if queue is not None else []:
                if queue.get(job, states[job]) in PERHAPS_REQUEUED:
                    states[job] = "CANCELLED"
        return states, seconds


@cache
def _patch_plugin() -> None:
    plugin.query_job_status = JobStates()
    # Slurm knows the default account and refuses a wrong one. The plugin would need accounting.
    plugin.get_account = lambda logger: None
    plugin.validate_account = lambda account, logger: account
    sleep = plugin.Executor.sleep

    async def sleep_briefly(executor: Any) -> None:
        longest = max(
            LONGEST_PAUSE_SECONDS, executor.executor_settings.init_seconds_before_status_checks
        )
        executor.next_seconds_between_status_checks = min(
            executor.next_seconds_between_status_checks, longest
        )
        await sleep(executor)

    plugin.Executor.sleep = sleep_briefly


def repair(settings: Any) -> None:
    """Before the executor starts. `settings` are the plugin's."""
    _patch_plugin()
    if not keeps_accounts():
        settings.status_command = "squeue"
