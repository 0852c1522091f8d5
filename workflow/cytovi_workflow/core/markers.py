"""When two spellings are one marker."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache

SYNONYMS = """
CD3 CD3e; CD8 CD8a; CD16 FcgRIII; CD25 IL2Ra; CD31 PECAM1; CD45R B220; CD54 ICAM1; CD56 NCAM NCAM1;
CD62L Lselectin; CD64 FcgRI; CD66b CEACAM8; CD90 Thy1 CD90.2 Thy12; CD95 Fas; CD107a LAMP1;
CD115 CSF1R; CD79a Igalpha; CD79b Igbeta;
CD117 cKit; CD122 IL2Rb; CD123 IL3R IL3Ra; CD127 IL7R IL7Ra; CD134 OX40; CD137 41BB; CD141 BDCA3;
CD1c BDCA1; CD303 BDCA2; CD304 BDCA4 NRP1; CD152 CTLA4; CD154 CD40L; CD159a NKG2A; CD159c NKG2C;
CD161 KLRB1; CD169 Siglec1; CD170 SiglecF; CD172a SIRPa; CD181 CXCR1; CD182 CXCR2; CD183 CXCR3;
CD184 CXCR4; CD185 CXCR5; CD186 CXCR6; CD191 CCR1; CD192 CCR2; CD193 CCR3; CD194 CCR4; CD195 CCR5;
CD196 CCR6; CD197 CCR7; CD198 CCR8; CD199 CCR9; CD206 MMR; CD209 DCSIGN; CD223 LAG3; CD226 DNAM1;
CD244 2B4; CD272 BTLA; CD273 PDL2; CD274 PDL1; CD278 ICOS; CD279 PD1; CD294 CRTH2; CD314 NKG2D;
CD326 EpCAM; CD335 NKp46; CD336 NKp44; CD337 NKp30; CD357 GITR; CD366 TIM3; CD370 CLEC9A;
CD371 CLEC12A; TCRgd gdTCR TCRyd TCRgammadelta; TCRab abTCR TCRalphabeta; MHCII IAIE MHCclassII;
GranzymeB GzmB GrzB GrB; IFNg IFNgamma IFNy; TNFa TNF TNFalpha; Tbet TBX21; Kappa sKappa IgKappa;
Lambda sLambda IgLambda; FSCA FSCArea; FSCH FSCHeight; FSCW FSCWidth; SSCA SSCArea; SSCH SSCHeight;
SSCW SSCWidth; CD317 BST2 PDCA1 mPDCA1 120G8; Sca1 Ly6AE Ly6A; FceR1a FceRI FceRIa FceR1;
TCRb TCRbeta; CD16.32 CD16CD32 FcgRIIIII; TCRVa72 Va72; TCRVd2 Vd2; TCRVd1 Vd1;
CD235a GlycophorinA GlyA; CD49b DX5; CD135 Flt3; Lineage Lin Lineage- Lin-; CD138 Syndecan1;
CD150 SLAM; HLADR; Ki67; FoxP3; IgD; IgM; IgG; IgA; Ly6C; Ly6G; NK11; F480; Ter119; Siglec8
"""
CANONICAL = {
    name: group.split()[0] for group in SYNONYMS.lower().split(";") for name in group.split()
}
GREEK = str.maketrans("αβγδεζκλ", "abgdezkl")

_ELEMENT = (
    "Rh|Pd|Ag|In|Sn|Sb|Te|Xe|Cs|Ba|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Au|Pb|Bi|"
    "BCKG"
)
_MASS = r"(?:1\d\d|20\d)"
# Only its letter case tells cadmium from a CD number.
_CADMIUM = r"(?-i:Cd)(?:10[68]|11[0-46])"
ISOTOPE = (
    rf"(?:{_MASS}(?:{_ELEMENT}|Cd|I)|(?:{_ELEMENT}){_MASS}|{_CADMIUM}|89Y|Y89|I127)\)?(?:Di|Dd)?"
)
_GAP = r"[ _.-]?"
_NUMBERED = (
    r"BU?V|BB|BYG|R[BYR]|AF|Ax|A|AA|Alexa(?: ?Fluor)?|e(?:F|Fl[ou]+r)?|Q[dD](?:ot)?|SB[A-Z]{0,2}|"
    r"Super ?Bright|Star ?Bright ?\w*?|Spark ?\w*?|Nova ?Fluor ?\w*?|cFluor ?[A-Z]{1,2}|CF|PB|KO|"
    r"DyLight|Vio(?:Bright)? ?[A-Z]?|Fire|Dazzle|Brilliant ?(?:Ultra ?)?Violet|SN ?v|Atto|iFluor|"
    r"NF[BYRV]|"
    r"Real ?(?:Blue|Yellow|Red)|Kiravia ?\w*?|"
    # A laser and a filter. V600 and V617 are mutations.
    r"N?UV|V(?!600|617)|B|YG?|G|I?R|[VBYR]L|Violet|Blue|Yellow|Red"
)
DYE = (
    rf"(?:(?:{_NUMBERED}){_GAP}[3-8]\d\d(?:-C|-\d+S)?|Cy(?:anine)?{_GAP}[357](?:[.-]?5)?|"
    r"PC[57](?:\.5)?|PerCP-?5\.?5|TRPE|"
    r"FITC|(?:R-?)?PE|APC|PerCP|ECD|AmCyan|Pac(?:ific)? ?(?:Blue?|Orange|B|O)|Krome ?Orange|KrO|"
    r"Vio(?:Blue|Green)|Te?xa?s? ?Red|[EY]?[GY]FP|mCherry|tdTomato|Biotin)"
)
FLUOROCHROME = rf"{DYE}(?:{_GAP}(?:{DYE}|H7|TR|YG|Dazzle|Fire))*(?:\(\w\w\))?(?:-[AHW])?"
_TAG = rf"[(<\[]?(?:{ISOTOPE}|{FLUOROCHROME})[)>\]]?"
_APART = r"[\s_:/.-]+"
# Too short to be told from a marker, except after one.
_SHORT_TAG = (
    r"PB|KO|PO|bio|pur|purified|(?:strept)?avidin|(?-i:SAv?)|Horizon|"
    r"[FVBYR]L ?\d\d?|[A-Z]{0,2} ?[3-8]\d\d/\d\d"
)
_BARE_MASS = r"89|139|1[4-6]\d|17[0-6]|209"
DECORATIONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r";(?!\s*CD\d).*",
        rf"{_APART}(?:TotalSeq{_GAP}[A-D]?|ADT|prot|(?<!TCR.|HLA.)(?-i:AB))$|\s*\(v\d*(?:_\w+)?\)$",
        rf"^(?:ADT|prot|anti(?:{_APART}(?:human|mouse))?){_APART}",
        rf"(?:{_APART}|(?=\()){_TAG}$",
        rf"^{_TAG}{_APART}",
        rf"{_APART}(?:{_SHORT_TAG})(?:-[AHW])?$",
        rf"(?<!^CD)(?<!^gp)(?<!^miR)[ _-](?:{_BARE_MASS})$|^(?:{_BARE_MASS})[ _-](?=[a-z])",
    )
]
ONLY_TAG = re.compile(_TAG, re.IGNORECASE)
CD_NAME = r"CD\d+(?:[a-fjL]|R[ABO])??"
GLUED_TAG = re.compile(rf"({CD_NAME})(?:{FLUOROCHROME}|{_SHORT_TAG})", re.IGNORECASE)
CD_WITH_ASIDE = re.compile(
    rf"({CD_NAME}) ?\((?!intra|ic|cy|surf|[^)]*CD\d)([^)]+)\)", re.IGNORECASE
)
# The site of a phospho-protein reads like a yellow laser's filter.
PHOSPHO_SITE = re.compile(r"(?:p[\W_]?[A-Z]|[pP]hospho|P[\W_]|STAT|Stat).*[\W_]p?Y\d+\)?")


def _plain(name: str) -> str:
    folded = (
        name.casefold().replace("ig\u03b1", "igalpha").replace("igβ", "igbeta").translate(GREEK)
    )
    # CD14_2 is not CD142, but NK1.1 is NK11.
    numbered = re.sub(r"(cd\d+)[\W_]+(?=\d)", "\\1\0", folded)
    key = re.sub(r"[^\w\0]|_", "", numbered).replace("\0", ".")
    key += "-" * folded.endswith(("-", "\N{MINUS SIGN}"))
    return CANONICAL.get(key, key)


def _undecorated(name: str) -> str:
    """Less one decoration, if it has any."""
    if ONLY_TAG.fullmatch(name):
        return name
    for decoration in DECORATIONS:
        is_site = decoration is DECORATIONS[3] and PHOSPHO_SITE.fullmatch(name)
        if not is_site and (rest := decoration.sub("", name).strip()) not in ("", name):
            return rest
    if glued := GLUED_TAG.fullmatch(name):
        return glued[1]
    aside = CD_WITH_ASIDE.fullmatch(name)
    return aside[1] if aside and _plain(aside[2]) not in CANONICAL else name


@cache
def marker_name(stain: str) -> str:
    """A channel's description without its metal, fluorochrome or second name."""
    name = unicodedata.normalize("NFKC", re.sub("[™®]", "", stain)).strip()
    while (shorter := _undecorated(name)) != name:
        name = shorter
    for gap in re.finditer(r"[\s_/(-]+", name):
        if _plain(name[: gap.start()]) == _plain(name[gap.end() :]):
            return name[: gap.start()]
    return name


@cache
def marker_key(name: str) -> str:
    """Equal for all spellings of one marker."""
    return _plain(marker_name(name)) or name


def is_known(name: str) -> bool:
    """Whether it is surely an antibody's target. Most other names are too."""
    key = marker_key(name)
    return key in CANONICAL or bool(re.match(r"cd\d", key))


def classes_of(markers: Iterable[str], classes: Mapping[str, str]) -> list[str]:
    """Each marker's class, under any of its spellings; blank for one without."""
    by_key = {marker_key(name): given for name, given in classes.items()}
    return [by_key.get(marker_key(marker), "") for marker in markers]
