"""The role and the marker that a channel's names suggest.

A name that could be an antibody's is taken for one: a stray marker shows in every figure, but a
dropped one, or one that removes cells, does not.
"""

import re
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from cytovi_workflow.core import keys
from cytovi_workflow.core.markers import ONLY_TAG, is_known, marker_name
from cytovi_workflow.formats.fcs.read import TIME
from cytovi_workflow.ingest.detectors import METAL, SCATTER, bare, mass, pulse

Role = Literal[
    "marker",
    "scatter",
    "time",
    "viability",
    "dna",
    "bead",
    "barcode",
    "length",
    "ignore",
    "unusable",
]
UNNAMED = "no marker name"
AFTER_DETECTOR = "named after its detector"
BY_DETECTOR = "named only by its detector"
DUMP = "both antibodies and a viability dye"


class Recognised(NamedTuple):
    role: Role
    name: str
    reason: str = ""


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


def _word(text: str) -> re.Pattern[str]:
    return _pattern(rf"(?<![a-z0-9])(?:{text})(?![a-z0-9])")


SIGNALS: dict[Role, re.Pattern[str]] = {
    "time": TIME,
    "length": _pattern(r"^(?:event|cell)[\W_]?length"),
    "scatter": SCATTER,
}
# Per role, words that always mean it, and words that also begin antibodies' names, as in PI-9.
STAINS: dict[Role, tuple[re.Pattern[str], re.Pattern[str]]] = {
    "viability": (
        _word(
            r"\w*dead(?![\W_]?box)\w*|viab\w*|zombie\w*|cis-?platin\d*|cis-?pt\d*|vivid|ghost\w*|"
            r"fv[sd]\d*|7-?aad|propidium|dapi|sytox\w*|viakrome\w*|viobility|draq7|to-?pro-?3"
        ),
        _word(r"live|l[/_&. -]?d|aqua|pi|via|cis|dcm|amine"),
    ),
    "dna": (
        _word(r"intercalator\d*|iridium\d*|hoechst\w*|syto ?\d+|draq5|fxcycle|dyecycle"),
        _word(r"dna[\W_]?\d*"),
    ),
    "bead": (_word(r"eq[\W_]?\d?[\W_]?beads?\d*"), _word(r"beads?[\W_]?\d*|eq\d?")),
    "barcode": (_word(r"bc[_-]?\d+|barcod\w*|hashtag\w*|hto\d*|mcb\d*|(?<=\d[_-])bc"), _word("bc")),
}
QUALIFIER = _pattern(
    r"|\d{3}|[AHW]|stain|dye|marker|cells?|content|fix\w*|count\w*|norm\w*|rnase|dump|neg|near|far|"
    r"n?ir|uv|rh|blue|violet|green|lime|yellow|orange|red|scarlet|olive"
)
NOT_MEASURED = _pattern(
    r"(?:center|offset|width|residual|amplitude|bead[\W_]?dist|(?:bc_)?separation_dist|"
    r"mahalanobis_dist|hdr-\w+|doublet|ratio|af|autofluor\w*|background|bckg|"
    r"(?:empty|blank|unused|unstained|spare|open|free)(?:[\W_]?channel)?|no[\W_]?(?:stain|marker)|"
    r"iodine|tin|cerium|platinum|rhodium|palladium|ruthenium|osmium|(?:Ru|Os)O4|"
    r"environ\w*|contam\w*|vol(?:ume)?|index|batch|label|population|unnamed:?|\.\.\.|"
    r"(?:event|cell|file|sample|row|orig(?:inal)?)s?(?:[\W_]?(?:#|id|no|num|number|index|info|"
    r"names?|row))*|(?:meta)?clusters?(?:[\W_].*|id)?|"
    r"cell[\W_]?type|(?:cell_type|label)_confidence|event_(?:millions|units)|"
    r"(?:umap|[tv]i?-?sne|opt-?sne|flowsom|phenograph).*)(?:[\W_]?(?:\d+|[AHW]))?|id|x"
)
BLANK = _pattern(r"n/?a|<na>|nan|none|null|[\W_]*")
LASER = "(?:UV|V|B|YG|Y|G|R|IR|[BVYR]L)"
# FL1 Log, BL 530/30-A, YEL-HLin, 405CH12: but not the marker B220.
DETECTOR = _pattern(
    rf"(?:FL ?\d+|(?:{LASER}[ -]?)?[3-8]\d\d(?:nm)?(?:CH\d+)?|YEL|RED|GRN|BLU)(?:[\W_].*)?|"
    r".*Fluorescence.*|(?-i:P)\d"
)
# YG3 is a detector; B7 may be either.
NUMBERED_DETECTOR = _pattern(rf"{LASER} ?\d\d?(?: ?\(\d+\))?(?:-[AHW])?")
LIKE_A_DYE = _pattern(r".*(?:[\W_][3-8]\d\d|blue|violet|green|yellow|orange|red|fluor\w*)")
PROTEIN = _pattern(r"[EY]?[GYRBC]FP|mCherry|tdTomato")
BACKGROUND_MASSES = {*range(89), *range(131, 139), 190, *range(204, 209)}
"""Of the plasma's gases, the water and the glassware. No antibody is sold on them."""
IRIDIUM = (191, 193)
CATALOGUE_NUMBER = re.compile(r"_+\d+$")


def _words(text: str) -> list[str]:
    return re.split(r"[\s_:/+&,;()|-]+", text)


def _stain(text: str) -> tuple[Role, str] | None:
    """The role of a stain that is no antibody."""
    for role, (plain, doubtful) in STAINS.items():
        if not (plain.search(text) or doubtful.search(text)):
            continue
        rest = doubtful.sub(" ", plain.sub(" ", text))
        # Barcodes are often carried by an antibody.
        if role != "barcode" and any(map(is_known, _words(rest))):
            return "marker", DUMP if role == "viability" else ""
        if plain.search(text) or all(map(QUALIFIER.fullmatch, _words(ONLY_TAG.sub(" ", rest)))):
            return role, ""
    return None


def role_of_name(name: str) -> Role:
    if found := _stain(name):
        return found[0]
    return "ignore" if NOT_MEASURED.fullmatch(name) else "marker"


def _names_a_marker(name: str) -> bool:
    is_label = ONLY_TAG.fullmatch(name) or DETECTOR.fullmatch(name) or name.isdigit()
    return not (is_label or BLANK.fullmatch(name))


def _without(label: str, text: str) -> str:
    """A description often repeats the detector, whatever dye or metal that is named after."""
    spelt = r"[\W_]?".join(re.findall(r"[^\W_]+", label))
    return re.sub(rf"(?i)^\(?{spelt}\)?(?:[\W_]+|$)|[\s_:/(.-]+{spelt}\)?$", "", text)


def _described(detector: str, text: str) -> str:
    """The name in a description, or blank if it only labels the detector."""
    name, (stem, feature) = marker_name(text), pulse(detector)
    is_dye = text != detector and feature and not NUMBERED_DETECTOR.fullmatch(stem)
    if (metal := METAL.search(detector)) and (number := str(mass(detector))):
        element = re.sub(r"D[id]$|[\W\d]", "", metal[0])
        for label in (metal[0], number + element, element + number, number):
            shorter = _without(label, name)
            name = name if shorter.upper() == "CD" else shorter
        name = "" if name == element else name.removeprefix(number + element)
    elif is_dye and _names_a_marker(name) and not is_known(stem):
        name = _without(stem, marker_name(_without(stem, text))) or (
            "" if LIKE_A_DYE.fullmatch(stem) else name
        )
    name = marker_name(name)
    if is_known(name):
        name = re.sub(r"(?i)[\W_]+(?:EQ|beads?)$|^(?:EQ|beads?)[\W_]+", "", name)
    return name if _names_a_marker(name) or PROTEIN.fullmatch(name) else ""


@cache
def _recognise(detector: str, text: str, has_stains: bool) -> Recognised:
    name = _described(detector, text)
    for role, pattern in SIGNALS.items():
        if pattern.search(detector) or pattern.search(text):
            return Recognised(role, name if name and role != "scatter" else detector)
    is_described = bool(name)
    if not name:
        own = re.sub(r"(?<!HLA)-A$", "", detector)
        own = _described(detector, METAL.sub("", own).strip("( _") if mass(detector) else own)
        is_label = NUMBERED_DETECTOR.fullmatch(detector) or PROTEIN.fullmatch(own)
        name = "" if is_label else own
    if stain := name and _stain(name):
        is_guess = not is_described and stain[0] != "marker" and pulse(detector)[1]
        shown = name if is_described or not is_guess else detector
        return Recognised(stain[0], shown, BY_DETECTOR if is_guess else stain[1])
    if mass(detector) in IRIDIUM and not is_known(name):
        return Recognised("dna", detector)
    if NOT_MEASURED.fullmatch(name) or (mass(detector) in BACKGROUND_MASSES and not is_known(name)):
        return Recognised("ignore", name or detector, "not an antibody")
    if name and (is_described or is_known(name) or mass(detector) or not has_stains):
        return Recognised("marker", name)
    return Recognised("ignore", detector, UNNAMED)


def _descriptions(detectors: list[str], stains: tuple[str, ...]) -> list[str]:
    """Without what the software or the laboratory has put after most of a file's names."""
    texts = ["" if BLANK.fullmatch(stain) else bare(stain) for stain in stains]
    named = [n for n, text in enumerate(texts) if text and not SCATTER.search(detectors[n])]
    # Attune and CytoFLEX append the pulse feature. Elsewhere it is part of a name: Granzyme-A.
    pulsed = [n for n in named if re.search("-[AHW]$", detectors[n])]
    suffixed = [n for n in pulsed if texts[n][-2:] == detectors[n][-2:]]
    for n in suffixed:
        rest = texts[n][:-2]
        is_label = NUMBERED_DETECTOR.fullmatch(texts[n]) or texts[n] == detectors[n]
        if is_label:
            texts[n] = ""
        elif rest.upper() != "HLA" and (2 * len(suffixed) > len(pulsed) or is_known(rest)):
            texts[n] = rest
    numbers = [found[0] for n in named if (found := CATALOGUE_NUMBER.search(texts[n]))]
    if len(set(numbers)) >= max(5, 0.7 * len(named)):
        texts = [CATALOGUE_NUMBER.sub("", text) for text in texts]
    return texts


@lru_cache(64)
def recognise_all(detectors: tuple[str, ...], stains: tuple[str, ...]) -> list[Recognised]:
    """For a file's channels. If it names no antibody, its detectors serve as names."""
    plain = list(map(bare, detectors))
    texts = _descriptions(plain, stains)
    texts = [
        "" if text == name and NUMBERED_DETECTOR.fullmatch(name) else text
        for name, text in zip(plain, texts, strict=True)
    ]
    has_stains = any(text not in ("", name) for name, text in zip(plain, texts, strict=True))
    found = [_recognise(*names, has_stains) for names in zip(plain, texts, strict=True)]
    # Elsewhere this is a cocktail of antibodies. Beside these, it is a number in an export.
    if {keys.LINEAGE, keys.CELL_TYPE, keys.CLUSTER} <= set(plain):
        found[plain.index(keys.LINEAGE)] = Recognised("ignore", keys.LINEAGE, "not an antibody")

    def may_be_a_dye(n: int) -> bool:
        is_own = pulse(plain[n])[1] and texts[n] in ("", plain[n])
        return not is_known(found[n].name) and bool(is_own or LIKE_A_DYE.fullmatch(found[n].name))

    markers = [n for n, one in enumerate(found) if one.role == "marker"]
    unnamed = [n for n, one in enumerate(found) if one.reason == UNNAMED]
    if all(map(may_be_a_dye, markers)) and len(unnamed) >= len(markers):
        for n in markers + unnamed:
            found[n] = Recognised("marker", plain[n], AFTER_DETECTOR)
    return found
