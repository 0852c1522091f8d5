"""The cohort's files and its plan, as the rules need them. Nothing heavy is imported up front.

The plan is made while Snakemake works out its jobs, not by one of them. So its problems stop the
run before any job is queued, and a change that leaves the plan as it was reruns nothing.
"""

import hashlib
import json
import pickle
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from cytovi_workflow.config.root import Config
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.core.memory import without_collection
from cytovi_workflow.ingest.request import IngestSettings, Request
from cytovi_workflow.pipeline.event_stores import EventStores
from cytovi_workflow.pipeline.software import software_of
from cytovi_workflow.pipeline.written import file_state, write_whole
from cytovi_workflow.sheets.samples import Sample

PLANS = Path(".snakemake/plans")


def _digest(content: object) -> str:
    return hashlib.sha256(to_json(content)).hexdigest()


class CohortInputs:
    def __init__(
        self,
        config: Config,
        samples: Sequence[Sample],
        simulated: Sequence[Sample],
        copies: Mapping[str, str],
        work: str,
        is_main_process: bool,
    ) -> None:
        """`copies` has, by sample key, a file that a rule makes for ingest to read instead."""
        self.config, self.samples, self.copies = config, samples, copies
        self.settings = IngestSettings.of(config)
        self.simulated = {path for s in simulated for path in (s.file, s.labels) if path}
        self.made = {*self.simulated, *copies.values()}
        self.is_main_process = is_main_process
        self.stores = EventStores(samples, work, self.simulated)
        if is_main_process:
            self.stores.withdraw_untrue_receipts()
        self.store = PLANS / f"{hashlib.sha256(work.encode()).hexdigest()[:16]}.json"

    @cached_property
    def requests(self) -> dict[str, Request]:
        return self.settings.requests(self.samples)

    def source(self, sample: Sample) -> str:
        return self.copies.get(sample.key, sample.file)

    @cached_property
    def _present(self) -> dict[str, None]:
        """Snakemake stops at the first missing input, where preflight lists them all."""
        named = [path for request in self.requests.values() for path in request.paths]
        return {
            path: None for path in dict.fromkeys(named) if path in self.made or Path(path).is_file()
        }

    def all_files(self, wildcards: Any = None) -> list[str]:
        return list(self._present)

    def other_files(self, wildcards: Any) -> list[str]:
        """Those whose checksums ingest does not take."""
        read = set(map(self.source, self.samples))
        return [path for path in self.all_files() if path not in read]

    @cached_property
    def _to_ingest(self) -> dict[str, Request]:
        """By key."""
        return {
            sample.key: request.once_planned().model_copy(update={"file": self.source(sample)})
            for sample, request in zip(self.samples, self.requests.values(), strict=True)
        }

    def _population(self, sample: Sample) -> str | None:
        return f"{self.stores.work}/population/{sample.key}.npy" if self.config.population else None

    def files(self, wildcards: Any) -> list[str]:
        """The inputs of an ingest job."""
        samples = self.stores.shares[wildcards.share]
        named = dict.fromkeys(path for one in samples for path in self._to_ingest[one.key].paths)
        given = [path for path in named if path in self._present or path in self.made]
        return [*given, *filter(None, map(self._population, samples))]

    def tasks(self, wildcards: Any) -> list[dict[str, Any]]:
        """What an ingest job is to do."""
        return [
            {
                "name": sample.name,
                "request": self._to_ingest[sample.key].model_dump(exclude_defaults=True),
                "population": self._population(sample),
                "store": self.stores.path(sample),
            }
            for sample in self.stores.shares[wildcards.share]
        ]

    def plans(self, wildcards: Any) -> list[tuple[dict[str, Any], list[str]]]:
        """Its samples' distinct plans, each with their names. Simulated files have none yet."""
        numbers, names = {} if self.simulated else self._plan["samples"], defaultdict(list)
        for sample in self.stores.shares[wildcards.share]:
            if sample.name in numbers:
                names[numbers[sample.name]].append(sample.name)
        return [(self._plan["plans"][number], own) for number, own in names.items()]

    @cached_property
    def _plan(self) -> dict[str, Any]:
        """Made again only if a file, a setting or the code has changed, and never by a job."""
        stored = json.loads(self.store.read_bytes()) if self.store.is_file() else {}
        if stored and not self.is_main_process:
            return stored
        files, code = {path: file_state(path) for path in self.all_files()}, software_of("plan")
        states = {
            name: _digest([request, code, list(map(files.get, request.paths))])
            for name, request in self.requests.items()
        }
        if stored.get("stamp") != (stamp := _digest(states)):
            stored = self._planned(states, stored.get("memory")) | {"stamp": stamp}
            write_whole(self.store, to_json(stored))
        return stored

    def _planned(self, states: dict[str, str], as_written: str | None) -> dict[str, Any]:
        from cytovi_workflow.ingest.planning.cohort import plan_cohort
        from cytovi_workflow.ingest.planning.memory import Memory
        from cytovi_workflow.ingest.planning.summary import summarise

        kept = self.store.with_suffix(".pickle")
        # A pickle can run code, so one that came with a copy of the folder is never opened.
        is_ours = kept.is_file() and file_state(str(kept)) == as_written
        memory = Memory(states, pickle.loads(kept.read_bytes()) if is_ours else {})
        with without_collection():
            plan = plan_cohort(self.requests, memory=memory)
        write_whole(kept, pickle.dumps(memory.used))
        summary = "" if plan.problems else summarise(plan.samples)
        return plan.packed() | {"summary": summary, "memory": file_state(str(kept))}

    @cached_property
    def panels_differ(self) -> bool:
        if self.simulated:
            return len({sample.panel for sample in self.samples}) > 1
        panels = {
            frozenset(marker_key(x["name"]) for x in plan["channels"] if x["role"] == "marker")
            for plan in self._plan["plans"]
        }
        return len(panels) > 1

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
        check_cohort(**self.checked, plan=plan)
        return self._plan["summary"] if plan else ""
