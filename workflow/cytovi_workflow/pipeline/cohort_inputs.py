"""The cohort's files and its plan, as the rules need them. Nothing heavy is imported up front.

The plan is made while Snakemake works out its jobs, not by one of them. Each ingest job so has its
share of the plan among its params, and reruns when that changes; a job that read the plan from
another's output would rerun whenever a sample was added.
"""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from cytovi_workflow.config.root import Config
from cytovi_workflow.ingest.request import IngestSettings, Request
from cytovi_workflow.pipeline.rules import code_hash
from cytovi_workflow.sheets.samples import Sample

PLANS = Path(".snakemake/plans")


def _stamps(paths: Iterable[str]) -> list[tuple[int, int, int]]:
    found = (Path(path).stat() for path in paths)
    return [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in found]


class CohortInputs:
    def __init__(
        self,
        config: Config,
        samples: Sequence[Sample],
        simulated: Sequence[Sample],
        copies: Mapping[str, str],
        results: str,
        is_main_process: bool,
    ) -> None:
        """`copies` has, by sample key, a file that a rule makes for ingest to read instead."""
        self.config, self.samples, self.copies = config, samples, copies
        self.by_key = {sample.key: sample for sample in samples}
        self.settings = IngestSettings.of(config)
        self.simulated = {path for s in simulated for path in (s.file, s.labels) if path}
        self.made = {*self.simulated, *copies.values()}
        self.is_main_process = is_main_process
        self.store = PLANS / f"{hashlib.sha256(results.encode()).hexdigest()[:16]}.json"

    @cached_property
    def requests(self) -> dict[str, Request]:
        return self.settings.requests(self.samples)

    def source(self, sample: Sample) -> str:
        return self.copies.get(sample.key, sample.file)

    def _present(self, paths: Iterable[str]) -> list[str]:
        """Snakemake stops at the first missing input, where preflight lists them all."""
        return [path for path in dict.fromkeys(paths) if path in self.made or Path(path).is_file()]

    def all_files(self, wildcards: Any = None) -> list[str]:
        return self._present(path for one in self.requests.values() for path in one.paths)

    def files(self, wildcards: Any) -> list[str]:
        return self._present(self.request(wildcards).paths)

    def name(self, wildcards: Any) -> str:
        return self.by_key[wildcards.key].name

    def request(self, wildcards: Any) -> Request:
        sample = self.by_key[wildcards.key]
        request = self.settings.request(sample).once_planned()
        return request.model_copy(update={"file": self.source(sample)})

    def plan(self, wildcards: Any) -> dict[str, Any] | None:
        """A sample's share. The plan for simulated files reaches its job as an input instead."""
        number = None if self.simulated else self._plan["samples"].get(self.name(wildcards))
        return None if number is None else self._plan["plans"][number]

    @cached_property
    def _plan(self) -> dict[str, Any]:
        """Made again only if a file, a setting or the code has changed, and never by a job."""
        stored = json.loads(self.store.read_bytes()) if self.store.is_file() else {}
        if stored and not self.is_main_process:
            return stored
        given = to_json([self.requests, _stamps(self.all_files()), code_hash("plan")])
        stamp = hashlib.sha256(given).hexdigest()
        if stored.get("stamp") != stamp:
            from cytovi_workflow.ingest.planning.cohort import plan_cohort

            stored = plan_cohort(self.requests).packed() | {"stamp": stamp}
            PLANS.mkdir(parents=True, exist_ok=True)
            partial = self.store.with_suffix(f".{uuid.uuid4().hex}")
            partial.write_bytes(to_json(stored))
            partial.replace(self.store)
        return stored

    @property
    def checked(self) -> dict[str, Any]:
        """What preflight is given."""
        sections = {"model": self.config.model, "comparisons": self.config.comparisons}
        return {"samples": self.samples, "settings": self.settings} | sections

    def preflight(self) -> str:
        """The plan in words, unless a problem stops the run. Simulated files do not exist yet."""
        from cytovi_workflow.ingest.plan import CohortPlan
        from cytovi_workflow.pipeline.preflight import check_cohort

        plan = None if self.simulated else CohortPlan.unpacked(self._plan)
        return check_cohort(**self.checked, plan=plan)
