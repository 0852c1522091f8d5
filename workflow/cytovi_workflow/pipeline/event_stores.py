"""The samples' events in `work/events`, and the ingest jobs that share the work of making them.

Snakemake does not know these files: it would remove all of a job's when one is due, and its own
work would grow with their number. It knows each job's receipt. A rule that reads events has the
receipts among its inputs, and the stores' paths among its settings.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cytovi_workflow.sheets.samples import Sample

MEGABYTES_PER_JOB, MOST_JOBS = 4000, 32
OVERHEAD_MEGABYTES = 2
"""A sample, however small, takes as long as this much of a large file."""


class EventStores:
    def __init__(self, samples: Sequence[Sample], work: str, made: Collection[str]) -> None:
        """Files that are `made` by a rule have no size, which would change during the run."""
        self.samples, self.work = samples, work
        self.sizes = {
            file: 0 if file in made or not Path(file).is_file() else Path(file).stat().st_size / 1e6
            for file in {sample.file for sample in samples}
        }
        self.largest_megabytes = int(max(self.sizes.values()))
        self.paths = list(map(self.path, samples))
        self.shares = self._shares()
        self.receipts = list(map(self.receipt, self.shares))

    def path(self, sample: Sample) -> str:
        return f"{self.work}/events/{sample.key}.h5"

    def receipt(self, share: str) -> str:
        return f"{self.work}/ingested/{share}.json"

    def gigabytes(self) -> int:
        """Of the samples' files, which is about that of their stores."""
        return round(sum(self.sizes.values()) / 1000)

    def _shares(self) -> dict[str, list[Sample]]:
        """Of about equal work. Samples of one file stay together, so that it is read once."""
        by_file = defaultdict(list)
        for sample in self.samples:
            by_file[sample.file].append(sample)
        total = sum(self.sizes.values()) + OVERHEAD_MEGABYTES * len(self.samples)
        jobs = min(MOST_JOBS, 1 + int(total / MEGABYTES_PER_JOB))
        shares: dict[int, list[Sample]] = defaultdict(list)
        done = 0.0
        for file, samples in by_file.items():
            shares[int(jobs * done / total)] += samples
            done += self.sizes[file] + OVERHEAD_MEGABYTES * len(samples)
        return {str(number): samples for number, samples in enumerate(shares.values(), 1)}

    def withdraw_untrue_receipts(self) -> None:
        """Where a store was deleted or written since, so that the run makes or checks it again."""
        for share, samples in self.shares.items():
            receipt = Path(self.receipt(share))
            try:
                given = receipt.stat().st_mtime
                is_true = all(Path(self.path(one)).stat().st_mtime <= given for one in samples)
            except FileNotFoundError:
                is_true = False
            if not is_true and receipt.exists():
                receipt.unlink()

    def tidy(self, due: Mapping[Path, bool]) -> None:
        """Remove what no sample owns, and the stores of jobs that the user forces to run.

        `due` has the run's outputs, and whether each is forced. A run without ingest only looks.
        """
        if not any(Path(receipt) in due for receipt in self.receipts):
            return
        kept = {
            Path(self.path(sample))
            for share, samples in self.shares.items()
            if not due.get(Path(self.receipt(share)))
            for sample in samples
        }
        for store in set(Path(self.work, "events").glob("*.h5")) - kept:
            store.unlink()
