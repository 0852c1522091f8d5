"""Type markers say what a cell is, and define populations. State markers say what it is doing."""

import re
from collections.abc import Mapping, Sequence

from cytovi_workflow.core.markers import classes_of, marker_key

TYPE, STATE = "type", "state"
# Letter case tells pSTAT5 and pp38 from PD-1 and perforin.
PHOSPHO = re.compile(r"p[-_ ]?(?!DC|D-?L?\d)[A-Z\d]|pp\d|(?i:phos)|.*[ _(-]p[STY]\d")
STATE_KEYS = re.compile(
    r"""p?(stat\d\w?|s6\w*|erk\d*|p38\w*|creb|nfkb\w*|ikb\w*|mapkapk2|akt\d?|syk|btk|zap70\w*|slp76|lck
        |lat|plcg\d|shp2|src|mek\d*|mtor|4ebp1|jnk|rb|smad\d+|tbk1)
    |il\d+[abf]?(p\d+)?|il1beta|ifn(?!.*r\d?$)\w*|tnf[ab]?|tgfb\w*|g?m?csf|mip1\w*|mcp1|ip10|rantes
    |cx?cl\d+|xcl1|amphiregulin
    |ki67|idu|brdu|edu|pcna|cycl?in\w*|p?hh3|phistoneh3|cfse|ctv|celltrace\w*
    |(c|cl|cleaved|active)?(casp(ase)?\d|parp)\w*|g(amma)?h2ax""",
    re.VERBOSE,
)


def marker_classes(markers: Sequence[str], given: Mapping[str, str]) -> list[str]:
    """As `given`; else state for signalling proteins, cytokines, proliferation and cell death."""
    return [
        stated or (STATE if PHOSPHO.match(name) or STATE_KEYS.fullmatch(marker_key(name)) else TYPE)
        for name, stated in zip(markers, classes_of(markers, given), strict=True)
    ]
