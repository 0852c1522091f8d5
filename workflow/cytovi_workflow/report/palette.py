"""A colour per category, shared by the figures and the page."""

from collections.abc import Iterable

from cytovi_workflow.core.keys import UNASSIGNED, UNKNOWN
from cytovi_workflow.core.ordering import natural_order

OKABE_ITO = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]
GREY = "#D0D0D0"
# Each further colour is the furthest in CIELAB from those before it, from white and from GREY,
# under the worst of normal vision, protanopia, deuteranopia and tritanopia.
PALETTE = [
    *OKABE_ITO[:6],
    *("#662200", "#443344", "#4422AA", "#EECC77", "#9977FF", "#DD0044", "#772277", "#AADDFF"),
    *("#77EEAA", "#446633", "#AA3377", "#AAAA66", "#6655CC", "#AA2200", "#99DD44", "#EE7788"),
    *("#553399", "#9999FF", "#BB9944", "#553322", "#AAAACC", "#884455", "#AA6655", "#886699"),
    *("#CCAAAA", "#BB44BB", "#333355", "#551177", "#BB77BB", "#226600", "#559911", "#AACC88"),
    *("#0055DD", "#7777DD", "#993399", "#5599DD", "#AACCDD", "#44DD66", "#335566", "#FF99FF"),
    *("#996677", "#DDDD33", "#118855", "#77CC44"),
]
# Even stops along the figures' two colour maps, so that the page's job needs no matplotlib.
SCALES = {
    "sequential": [
        *("#440154", "#482475", "#414487", "#355F8D", "#2A788E", "#21918C"),
        *("#22A884", "#44BF70", "#7AD151", "#BDDF26", "#FDE725"),
    ],
    "diverging": [
        *("#053061", "#2166AC", "#4393C3", "#92C5DE", "#D1E5F0", "#F7F7F7"),
        *("#FDDBC7", "#F4A582", "#D6604D", "#B2182B", "#67001F"),
    ],
}
SPECIAL = {UNKNOWN: OKABE_ITO[-1], UNASSIGNED: "#A0A0A0"}


def colours(categories: Iterable[object]) -> dict[str, str]:
    """A colour per category. Pass all the column's levels, so that every figure agrees."""
    names = sorted(natural_order(categories), key=lambda name: name in SPECIAL)
    found = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(names)}
    return found | {name: colour for name, colour in SPECIAL.items() if name in found}
