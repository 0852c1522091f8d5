"""What the report's first screen says. The command prints the same."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cytovi_workflow.report.contents import INDEX, Contents, Topic


def read_sections(folders: Iterable[Path]) -> dict[Path, Contents]:
    return {f: Contents.model_validate_json((f / INDEX).read_bytes()) for f in folders}


@dataclass
class Summary:
    sections: Mapping[Path, Contents]

    def about(self, *topics: Topic) -> list[str]:
        found = (finding for one in self.sections.values() for finding in one.findings)
        return [text for topic, text in found if topic in topics]

    @property
    def findings(self) -> list[str]:
        """Those of a comparison start with its name."""
        return [
            f"{one.title.removeprefix('Comparison: ')}: {text}" if one.fdr else text
            for one in self.sections.values()
            for topic, text in one.findings
            if topic in ("differences", "other")
        ]

    @property
    def cautions(self) -> list[str]:
        return [text for one in self.sections.values() for text in dict.fromkeys(one.cautions)]

    @property
    def verdict(self) -> str:
        if not (count := len(self.cautions)):
            return "The run looks sound: no check raised a caution."
        which = "this caution" if count == 1 else f"these {count} cautions"
        return f"Read {which} before you trust the results."
