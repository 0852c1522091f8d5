"""Find a file's entry in a FlowJo 10 workspace, and cut it down to what FlowKit can read."""

import copy
import io
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

import flowkit
import numpy as np
from lxml import etree

from cytovi_workflow.config.cleaning import Workspace
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.formats.source import Source

NODES = ("Population", "AndNode", "OrNode", "NotNode")
UNCOMPENSATED = " (uncompensated)"
Population = tuple[str, ...]
"""A gate's path below the root."""


@cache
def _parse(path: str) -> Any:
    try:
        root = etree.parse(path, etree.XMLParser(resolve_entities=False)).getroot()
    except (OSError, etree.XMLSyntaxError) as error:
        raise WorkflowError(f"{path} is not a FlowJo 10 workspace: {error}") from None
    if root.find("SampleList") is None:
        raise WorkflowError(f"{path} is not a FlowJo 10 workspace: it lists no samples.")
    if not re.match(r"[1-9]\d", root.get("flowJoVersion", "")):
        raise WorkflowError(f"{path} is older than FlowJo 10. Open it there, and save it again.")
    return root


def _keyword(sample: Any, name: str) -> str:
    return str(sample.xpath("string(Keywords/Keyword[@name=$name]/@value)", name=name)).strip()


def _event_counts(sample: Any) -> set[int]:
    stated = (sample.find("SampleNode").get("count", ""), _keyword(sample, "$TOT"))
    return {int(count) for count in stated if count.isdecimal()} - {0}


def _other_tube(sample: Any, source: Source) -> str:
    """What shows that an entry is of another acquisition, if anything does."""
    if (counts := _event_counts(sample)) and source.n_events not in counts:
        return f"has {max(counts):,} events, and the file has {source.n_events:,}"
    theirs, ours = _keyword(sample, "$BTIM")[:8], source.keywords.get("$BTIM", "").strip()[:8]
    if theirs and ours and theirs != ours:
        return f"was acquired at {theirs}, and the file at {ours}"
    return ""


def find_sample(settings: Workspace, source: Source) -> Any:
    """The workspace's entry for a file: by its path's ending, its name, or its `$FIL`."""

    def fit(sample: Any) -> tuple[int, bool, bool]:
        name, uri = sample.find("SampleNode").get("name"), sample.xpath("string(DataSet/@uri)")
        pairs = zip(unquote(uri).split("/")[::-1], source.path.resolve().parts[::-1], strict=False)
        shared = [*(theirs.casefold() == ours.casefold() for theirs, ours in pairs), False]
        same_original = bool(_event_counts(sample)) and name == source.keywords.get("$FIL")
        return shared.index(False), name.casefold() == source.path.name.casefold(), same_original

    named = [one for one in _parse(settings.file).iterfind("SampleList/Sample") if any(fit(one))]
    samples = sorted((one for one in named if not _other_tube(one, source)), key=fit, reverse=True)
    if named and not samples and settings.population:
        raise WorkflowError(
            f"The sample of its name in {settings.file} is another tube: "
            f"that one {_other_tube(named[0], source)}. Add this file to the workspace."
        )
    if len(samples) > 1 and fit(samples[0]) == fit(samples[1]):
        raise WorkflowError(f"Several samples in {settings.file} could be this file. Keep one.")
    return samples[0] if samples else None


def populations(sample: Any) -> dict[Population, Any]:
    """Parents before their children."""
    return {
        (
            *(above.get("name") for above in [*node.iterancestors(*NODES)][::-1]),
            node.get("name"),
        ): node
        for node in sample.iter(*NODES)
    }


def _name_key(element: Any) -> str:
    return str(next(key for key in element.attrib if key.endswith("}name")))


def _channel(element: Any) -> str:
    return str(element.get(_name_key(element)))


def _dimensions(node: Any) -> Iterator[Any]:
    return iter(node.findall("Gate//{*}fcs-dimension"))


def channels(node: Any) -> set[str]:
    return {_channel(dimension) for dimension in _dimensions(node)}


def axes(sample: Any) -> dict[str, Any]:
    return {_channel(p): p.getparent() for p in sample.findall("Transformations/*/{*}parameter")}


def with_plain_names(sample: Any) -> Any:
    """A copy in which a detector's name means its compensated values, as FlowKit takes it."""
    # FlowKit builds the transforms of every sample that it is shown, so show it one.
    whole = sample.getroottree().getroot()
    root = etree.Element(whole.tag, dict(whole.attrib), whole.nsmap)
    etree.SubElement(root, "Groups")
    etree.SubElement(root, "SampleList").append(sample := copy.deepcopy(sample))
    matrix = sample.find("{*}spilloverMatrix")
    if matrix is None or not (matrix.get("prefix") or matrix.get("suffix")):
        return sample
    detectors = [_channel(p) for p in matrix.findall("{*}parameters/{*}parameter")]
    names = {name: name + UNCOMPENSATED for name in detectors}
    for name in detectors:
        marked = matrix.get("prefix", "") + name + matrix.get("suffix", "")
        names[marked] = name
        if name in (known := axes(sample)) and marked not in known:
            known[name].addnext(twin := copy.deepcopy(known[name]))
            parameter = twin.find("{*}parameter")
            parameter.set(_name_key(parameter), marked)
    named = sample.findall("Transformations/*/{*}parameter") + sample.findall(".//{*}fcs-dimension")
    for element in named:
        element.set(_name_key(element), names.get(_channel(element), _channel(element)))
    return sample


def read(sample: Any, wanted: Collection[Population], scales: Collection[str]) -> tuple[str, Any]:
    """FlowKit's name for an entry and its reading of it, with only these gates and axes."""
    root = copy.deepcopy(sample.getroottree().getroot())
    sample = root.find("SampleList/Sample")
    unwanted = [node for path, node in populations(sample).items() if path not in wanted]
    for element in unwanted + [axis for name, axis in axes(sample).items() if name not in scales]:
        element.getparent().remove(element)
    try:
        with np.errstate(divide="raise", invalid="raise"):
            (found,) = flowkit.parse_wsp(io.BytesIO(etree.tostring(root)))["samples"].items()
    except Exception as error:  # FlowKit raises whatever an unknown element leads to.
        raise WorkflowError(str(error)) from None
    return found[0], found[1]


def _needs(path: Population, nodes: dict[Population, Any]) -> set[Population]:
    """A population, its ancestors and, of Boolean gates, their inputs."""
    found, waiting = set(), [path]
    while waiting:
        if (one := waiting.pop()) and one not in found:
            found.add(one)
            inputs = nodes[one].findall("Dependents/Dependent") if one in nodes else []
            waiting += [one[:-1], *(tuple(other.get("name").split("/")) for other in inputs)]
    return found


def _failure(sample: Any, wanted: Collection[Population], scales: Collection[str]) -> str:
    try:
        read(sample, wanted, scales)
    except WorkflowError as error:
        return str(error)
    return ""


def readable_part(sample: Any, measured: Collection[str]) -> tuple[dict[Population, str], set[str]]:
    """The populations that cannot be evaluated, with the reason; and the axes that the rest use."""
    nodes = populations(sample)
    scales = {name for node in nodes.values() for name in channels(node)}
    lacking = scales - set(measured)
    if not lacking and not _failure(sample, nodes, scales):
        return {}, scales
    read(sample, [], [])  # Nothing can be read without the entry's matrix.
    broken = {name for name in scales if _failure(sample, [], [name])}
    problems: dict[Population, str] = {}
    for path in sorted(nodes, key=lambda path: len(_needs(path, nodes))):
        used, needs = channels(nodes[path]), _needs(path, nodes)
        # The sides of a rectangle are the same values on any scale.
        is_rectangle = nodes[path].find("Gate/{*}RectangleGate") is not None
        if inherited := sorted(needs & set(problems)):
            problems[path] = problems[inherited[0]]
        elif absent := sorted(used & lacking):
            problems[path] = f"'{path[-1]}' uses channels that the file lacks: {', '.join(absent)}"
        elif used & broken and not is_rectangle:
            problems[path] = f"FlowKit cannot read the axis {min(used & broken)} of '{path[-1]}'"
        elif failure := _failure(sample, needs, used - broken):
            problems[path] = f"FlowKit cannot read the gate '{path[-1]}' ({failure})"
    return problems, scales - broken
