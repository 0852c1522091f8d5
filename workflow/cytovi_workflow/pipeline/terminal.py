"""What `cytovi-workflow run` prints: the plan, progress and findings. The rest goes to a log."""

import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from snakemake.cli import main as snakemake
from snakemake.logging import logger

from cytovi_workflow.pipeline import recovery
from cytovi_workflow.pipeline.display import Display
from cytovi_workflow.pipeline.progress import Progress, expected
from cytovi_workflow.pipeline.run import WATCHERS, Run
from cytovi_workflow.report.summary import Summary, read_sections

MOST_PLAN_LINES, MOST_CAUTIONS, MOST_FINDINGS, MOST_LOG_LINES = 12, 6, 7, 8
REFUSED = "sbatch failed"


def _at_most(lines: Sequence[str], most: int, rest: str) -> list[str]:
    if len(lines) <= most:
        return list(lines)
    return [*lines[: most - 1], f"  and {len(lines) - most + 1} more {rest}"]


def conclusion(results: Path, sections: Sequence[Path]) -> list[str]:
    """The report's first screen, or just where the results are if the run stopped short of it."""
    if not sections:
        return [f"The results are in {results}"]
    summary = Summary(read_sections(sections))
    cautions, findings = (
        [f"  - {x}" for x in part] for part in (summary.cautions, summary.findings)
    )
    return [
        summary.verdict,
        *_at_most(cautions, MOST_CAUTIONS, "in the report"),
        *(["Findings:"] if findings else []),
        *_at_most(findings, MOST_FINDINGS, "in the report"),
        f"The report is {results / 'report.html'}",
    ]


def _copy_of(descriptor: int) -> TextIO:
    return os.fdopen(os.dup(descriptor), "w", 1, sys.stdout.encoding, "replace")


@contextmanager
def _errors_into(log: Path) -> Iterator[None]:
    """By descriptor, since jobs and the libraries under them write there directly."""
    with log.open("ab") as file, _copy_of(1) as output, _copy_of(2) as errors:
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os.dup2(output.fileno(), 1)
            os.dup2(errors.fileno(), 2)


class Terminal(logging.Handler):
    """Follows Snakemake's events."""

    def __init__(self, log: Path) -> None:
        super().__init__()
        self.log, self.display = log, Display(_copy_of(1))
        self.run: Run | None = None
        self.jobs: dict[int, Any] = {}
        self.is_up_to_date = self.is_interrupted = False
        self.failed: list[dict[str, Any]] = []
        self.errors: list[str] = []

    def follow(self, run: Run) -> None:
        self.run = run
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        event, text = getattr(record, "event", None), str(record.msg)
        if getattr(record, "is_for_user", False):
            self._show_plan(text)
        elif event == "job_started" and not self.jobs:
            self._start()
        elif event == "job_finished":
            self._finish(record.job_id)  # type: ignore[attr-defined]
        elif event in ("job_error", "group_error"):
            self.failed += getattr(record, "job_error_info", [vars(record)])
        elif record.levelno >= logging.ERROR:
            self.errors.append(text.strip())
        if text.startswith("Nothing to be done"):
            self.is_up_to_date = bool(self.run and not self.run.workflow.dryrun)
        self.is_interrupted |= "on user request" in text or text.startswith("Will exit after")

    def _show_plan(self, text: str) -> None:
        """In full where nothing follows it, as when only preflight is asked for."""
        assert self.run
        most = MOST_PLAN_LINES if self.run.report_sections else sys.maxsize
        self.display.say("\n".join(_at_most(text.splitlines(), most, "lines in the log")))

    def _start(self) -> None:
        assert self.run
        # From here on, standard output holds only what jobs print.
        os.dup2(2, 1)
        self.jobs = self.run.due_jobs()
        rules = {number: job.rule.name for number, job in self.jobs.items()}
        cores = self.run.workflow.cores if self.run.workflow.local_exec else len(rules)
        self.display.start(Progress(expected(rules, self.run.given_megabytes()), cores))

    def _finish(self, number: int) -> None:
        if (job := self.jobs[number]).rule.name == "plan":  # Of simulated files.
            self._show_plan(recovery.first_message(Path(job.log[0])))
        self.display.finish(number)

    def cause(self, status: object) -> str:
        """Why the run failed, and what to do."""
        again = "Run the same command again, and it goes on from here."
        if isinstance(status, str):
            return status
        if self.is_interrupted:
            return f"The run was stopped. {again}"
        if self.run and self.jobs and (errors := self.run.job_errors(is_brief=True)):
            return f"{errors.strip()}\n\nOnce that is put right, {again[0].lower()}{again[1:]}"
        if self.failed:
            job = self.failed[-1]
            from_cluster = (job["rule_msg"] or "").partition("For further error details")[0]
            if REFUSED in from_cluster:
                refusal = from_cluster.partition("sbatch call:")[0].strip()
                return f"Error: {refusal}\n`cytovi-workflow doctor` checks a profile."
            return (
                f"Error: the step '{job['rule_name']}' ended without a message, as when it runs "
                f"out of memory or time. See {', '.join(job['log'])}, and give it more with "
                f"--set-resources {job['rule_name']}:mem_mb=MEGABYTES or use fewer --cores."
                f"\n{from_cluster}"
            ).strip()
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return "\n".join(self.errors or [x for x in lines[-MOST_LOG_LINES:] if x[:1].strip()])


def run_briefly(arguments: list[str], logs: Path) -> int:
    """Run Snakemake in this process, and return its exit status."""
    log = logs.absolute() / "runs" / f"{time.strftime('%Y-%m-%dT%H%M%S')}-{os.getpid()}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    terminal = Terminal(log)
    WATCHERS.append(terminal.follow)
    status: object = 0
    with _errors_into(log):
        try:
            snakemake(arguments)
        except SystemExit as stop:
            status = stop.code
        except KeyboardInterrupt:
            terminal.is_interrupted, status = True, 1
        finally:
            terminal.display.stop()
    if isinstance(status, str):
        with log.open("a") as file:
            print(status, file=file)
    if status:
        print(f"The full log is {log}\n\n{terminal.cause(status)}", file=sys.stderr)
        return 1
    if terminal.run and (terminal.jobs or terminal.is_up_to_date):
        first = f"The full log is {log}" if terminal.jobs else "Everything is up to date."
        ending = conclusion(terminal.run.results.absolute(), terminal.run.report_sections)
        terminal.display.say("\n".join([first, "", *ending]))
    else:
        # Options such as --dry-run and --unlock run no job, and Snakemake's words are the answer.
        sys.stderr.write(log.read_text(errors="replace"))
    if not terminal.jobs:
        log.unlink()
        with suppress(OSError):
            log.parent.rmdir()
            logs.rmdir()
    return 0
