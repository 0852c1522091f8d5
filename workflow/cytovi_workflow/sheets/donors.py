"""Which samples come from one donor. A donor who is counted twice makes every test too sure."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import DONOR

DONOR_COLUMN = re.compile(
    r"(donor|patient|subject|participant|individual|volunteer|person|animal|mouse)"
    r"(id|identifier|no|nr|num|number|code|name)?|pid|ptid|patid|u?subjid"
)
NOBODY = re.compile(
    r"|yes|no|y|n|true|false|patient|control|ctrl|healthy|case|donor|wt|ko|human|mouse|rat"
)
"""A column `patient` or `animal` that holds only these names a group, not individuals."""


def one_spelling(names: Sequence[str], column: str) -> list[str]:
    """`p1` beside `P1` is `P1`. `P01` or `P-1` beside it may be somebody else, so they stop."""
    alike = defaultdict(list)
    for name in sorted(set(names)):
        parts = re.findall(r"\d+|[^\d\s_.-]+", name.casefold())
        alike[tuple(part.lstrip("0") for part in parts) or name].append(name)
    spelling: dict[str, str] = {}
    for spellings in alike.values():
        if len({name.casefold() for name in spellings}) > 1:
            raise WorkflowError(
                f"The column '{column}' has {some(spellings)}. If they are one donor, spell them "
                "alike; if not, give them names that differ in more than zeros and punctuation."
            )
        spelling |= dict.fromkeys(spellings, spellings[0])
    return [spelling[name] for name in names]


def with_donors(sheet: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The columns, with one spelling per donor, and `donor` filled from `patient` or the like."""
    columns = {name: list(cells) for name, cells in sheet.items()}
    found = {
        name: one_spelling(cells, name)
        for name, cells in columns.items()
        if (name == DONOR or not any(columns.get(DONOR, [])))
        and DONOR_COLUMN.fullmatch(re.sub(r"[\W_]", "", name).casefold())
        and not all(NOBODY.fullmatch(cell.casefold()) for cell in cells)
    }
    if not found:
        return columns
    if len({tuple(map(cells.index, cells)) for cells in found.values()}) > 1:
        raise WorkflowError(
            f"The columns {some(found)} group the samples differently. "
            f"Name the one that says who gave each sample '{DONOR}'."
        )
    return columns | found | {DONOR: found[min(found)]}
