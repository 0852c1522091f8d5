"""Tables that define cell types by markers: the built-in ones, and a user's."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import CELL_TYPE, LINEAGE, UNASSIGNED
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.sheets.levels import find_name
from cytovi_workflow.sheets.reading import read_sheet

BUILT_IN = {
    name: Path(__file__).with_name("built_in") / f"{name}.tsv" for name in ("human", "mouse")
}
Level = Literal["dim", "positive", "high"]
LEVELS: dict[str, Level] = {"dim": "dim", "high": "high", "hi": "high", "bright": "high"}
LONG_DEFINITION = 10
WORDED = re.compile(rf"(not\s+)?(.*?)(?:(?:\s+|(?<=\d))({'|'.join(LEVELS)}))?", re.IGNORECASE)
# Spelling ignores punctuation, so a contrary sign would be lost without a word.
CONTRARY = {"positive": r"\w+[-\u2212\u2013](?!\w)", "negative": r"\w+\+(?!\w)"}


class Term(NamedTuple):
    """A marker that must lie above, or below, one of its thresholds."""

    marker: str
    level: Level
    above: bool


class Choice(NamedTuple):
    """Terms that stand in for each other, the best first."""

    terms: list[Term]
    optional: bool


class CellType(BaseModel):
    """A cell type in the markers of one panel."""

    name: str
    parent: str
    lineage: str
    ontology: str = ""
    rows: list[list[Term]] = []
    """A cell must meet all the terms of any one row."""
    implied: bool = False
    """The table gave no parent, but the definition adds markers to that of the parent."""


class Definitions(BaseModel):
    source: str
    """`human`, `mouse`, or the name of the user's file."""
    types: list[CellType]
    """Parents come before their children."""
    lacking: dict[str, list[str]]
    """The markers without which each other type of the table cannot be told."""
    absent: list[str] = []
    """Types that need a marker for which no cells of the cohort are positive."""

    @property
    def markers(self) -> list[str]:
        terms = (term for one in self.types for row in one.rows for term in row)
        return list(dict.fromkeys(term.marker for term in terms))

    def children(self, parent: str) -> list[CellType]:
        return [one for one in self.types if one.parent == parent]


def _terms(text: str, above: bool, known: set[str]) -> Iterator[Term]:
    """Usually one. 'CD3 CD4' and 'CD3+/CD4+' are two, unless a marker is spelt that way."""
    negated, name, level = WORDED.fullmatch(text.strip()).groups()  # type: ignore[union-attr]
    is_whole = not known or marker_key(name) in known
    for part in [name] if is_whole else re.split(r"[\s/+]", name):
        if re.search(r"\w", part):
            yield Term(part, LEVELS.get(str(level).lower(), "positive"), above != bool(negated))


def _choices(row: dict[str, str], known: set[str], where: str) -> Iterator[Choice]:
    for side, contrary in CONTRARY.items():
        if signed := re.search(contrary, row[side]):
            raise WorkflowError(f"{where}: the sign of '{signed[0]}' contradicts '{side}'.")
        for item in map(str.strip, re.split(r"[,;|]", row[side].replace("+)", ")"))):
            optional = item.startswith("(") and item.endswith(")")
            texts = re.split(r"\s+or\s+", item[1:-1] if optional else item, flags=re.IGNORECASE)
            found = [
                list(_terms(text.rstrip("+-\u2212\u2013 "), side == "positive", known))
                for text in texts
            ]
            if len(found) == 1:
                yield from (Choice([term], optional) for term in found[0])
            else:
                yield Choice([term for terms in found for term in terms], optional)


def _rows(path: Path) -> list[dict[str, str]]:
    rows = read_sheet(path, [CELL_TYPE, *CONTRARY], ["parent", LINEAGE, "ontology"])
    if not rows:
        raise WorkflowError(f"{path} lists no cell types.")
    return rows


@cache
def vocabulary(table: str) -> set[str]:
    """The keys of the markers that a built-in table uses."""
    choices = (choice for row in _rows(BUILT_IN[table]) for choice in _choices(row, set(), table))
    return {marker_key(term.marker) for choice in choices for term in choice.terms}


def built_in_for(markers: Sequence[str]) -> str:
    """The table that knows more of the panel's markers; human in a tie."""
    return max(BUILT_IN, key=lambda table: len(vocabulary(table) & set(map(marker_key, markers))))


def _resolve(
    row: dict[str, str], markers: Sequence[str], where: str
) -> tuple[list[Term], list[str]]:
    """A row's terms in the panel's markers, and the needed markers that the panel lacks."""
    panel = {marker_key(marker): marker for marker in markers}
    known = set(panel).union(*map(vocabulary, BUILT_IN))
    choices = list(_choices(row, known, where))
    if not row[CELL_TYPE] or not choices:
        raise WorkflowError(f"{where}: a row needs a cell type and at least one marker.")
    terms, lacking = [], []
    for choice in choices:
        if usable := [term for term in choice.terms if marker_key(term.marker) in panel]:
            terms.append(usable[0]._replace(marker=panel[marker_key(usable[0].marker)]))
        elif not choice.optional:
            if marker_key(name := choice.terms[0].marker) not in known:
                raise WorkflowError(
                    f"{where}: '{name}' is not a marker. There are: {some(markers, 60)}."
                )
            lacking.append(name)
    if both := [term.marker for term in terms if term._replace(above=not term.above) in terms]:
        raise WorkflowError(f"{where}: {some(both)} is positive and negative.")
    return list(dict.fromkeys(terms)), lacking


def _imply_parents(types: list[CellType]) -> None:
    """A type such as CD3+ CD4+ lies within its sibling CD3+, the most detailed if there are two."""

    def detail(row: list[Term]) -> tuple[int, int]:
        return sum(term.above for term in row), len(row)

    def narrows(row: list[Term], wide: list[Term]) -> bool:
        agrees = all(t in row if t.above else t._replace(above=True) not in row for t in wide)
        # In a table that gives most markers a sign, a blank is no hint of nesting.
        agrees &= len(wide) < LONG_DEFINITION or set(wide) < set(row)
        return agrees and (0, len(wide)) < detail(wide) < detail(row)

    def lies_within(one: CellType, other: CellType) -> bool:
        narrower = (any(narrows(row, wide) for wide in other.rows) for row in one.rows)
        return bool(one.rows) and all(narrower)

    for one in types:
        if around := [other for other in types if lies_within(one, other)]:
            one.parent = max(around, key=lambda other: min(map(detail, other.rows))).name
            one.implied = True


def read_definitions(table: str | Path, markers: Sequence[str]) -> Definitions:
    """The types of a built-in or a user's table that these markers can tell."""
    path = BUILT_IN.get(str(table), Path(table))
    rows, spellings = _rows(path), dict[str, str]()
    for row in rows:
        row[CELL_TYPE] = spellings.setdefault(
            " ".join(row[CELL_TYPE].casefold().split()), row[CELL_TYPE]
        )
    if UNASSIGNED in spellings:
        raise WorkflowError(f"{path}: '{UNASSIGNED}' is the name of cells that fit no type.")
    types: dict[str, CellType] = {}
    lacking: dict[str, list[str]] = {}
    for row in rows:
        name = row[CELL_TYPE]
        where = f"{path.name}, cell type '{name}'"
        if parent := row.get("parent", ""):
            parent = find_name(parent, spellings.values(), f"a cell type of {path.name}")
        about = {"lineage": row.get(LINEAGE, ""), "ontology": row.get("ontology", "")}
        if types.setdefault(name, CellType(name=name, parent=parent, **about)).parent != parent:
            raise WorkflowError(f"{where}: its rows name different parents.")
        terms, missing = _resolve(row, markers, where)
        if missing:
            lacking.setdefault(name, missing)
        elif terms not in types[name].rows:
            types[name].rows.append(terms)

    if not any(one.parent for one in types.values()):
        _imply_parents(list(types.values()))

    def below(parent: str, lineage: str) -> Iterator[CellType]:
        for one in types.values():
            if one.parent == parent:
                one.lineage = one.lineage or lineage or one.name
                yield one
                yield from below(one.name, one.lineage)

    ordered = {one.name: one for one in below("", "")}
    if circular := [name for name in types if name not in ordered]:
        raise WorkflowError(f"{path}: the parents of {some(circular)} go round in a circle.")
    kept: dict[str, CellType] = {}
    heirs = {"": ""}
    for name, one in ordered.items():
        if one.rows and one.parent in heirs:
            lacking.pop(name, None)
            one.parent = heirs[one.parent]
            # With none of its markers measured, a type is its parent, who takes its children.
            heirs[name] = one.parent if [] in one.rows else name
            if heirs[name] == name:
                kept[name] = one
    source = str(table) if str(table) in BUILT_IN else path.name
    return Definitions(source=source, types=list(kept.values()), lacking=lacking)


def read_cut(text: str, markers: Sequence[str]) -> tuple[str, Level]:
    """The threshold that a key of `annotation.thresholds` means, such as 'CD4' or 'CD38 high'."""
    panel = {marker_key(marker): marker for marker in markers}
    term = next(_terms(text, True, set()), Term(text, "positive", True))
    if marker_key(term.marker) not in panel:
        raise WorkflowError(
            f"annotation.thresholds: '{text}' is not a marker. There are: {some(markers, 60)}."
        )
    return panel[marker_key(term.marker)], term.level
