"""A run's progress on screen: moving bars on a terminal, and a line per stage in a file or pipe."""

import time
from contextlib import suppress
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from cytovi_workflow.pipeline.progress import Progress, in_words

BAR = 24


class Display:
    def __init__(self, stream: TextIO) -> None:
        self.console = Console(file=stream, markup=False, highlight=False, emoji=False)
        self.live: Live | None = None
        self.started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def say(self, text: str) -> None:
        # A closed pipe must not end the analysis.
        with suppress(OSError, SystemExit):
            self.console.print(text, soft_wrap=True)

    def start(self, progress: Progress) -> None:
        self.progress, self.started = progress, time.monotonic()
        if self.console.is_interactive:
            self.live = Live(
                console=self.console,
                get_renderable=self._bars,
                refresh_per_second=1,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self.live.start(refresh=True)

    def _time_left(self) -> str:
        if not self.progress.left.total():
            return f"took {in_words(self.elapsed)}"
        return f"about {in_words(self.progress.seconds_left(self.elapsed))} left"

    def _bars(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for stage in self.progress.stages:
            left = self.progress.left[stage]
            bar = ProgressBar(self.progress.total[stage] or 1, self.progress.done[stage], BAR)
            table.add_row(stage, bar, f"{left} job{'s' * (left > 1)} to go" if left else "done")
        table.add_row("In all", ProgressBar(1, self.progress.share, BAR), self._time_left())
        return table

    def finish(self, job: int) -> None:
        stage = self.progress.finish(job, self.elapsed)
        if not self.live and not self.progress.left[stage]:
            bar = "#" * round(BAR * self.progress.share)
            self.say(f"[{bar:.<{BAR}}] {stage + ': done,':<27} {self._time_left()}")

    def stop(self) -> None:
        if self.live:
            self.live.stop()
