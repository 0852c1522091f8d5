import pytest

from cytovi_workflow.core.markers import marker_key, marker_name
from cytovi_workflow.ingest.channels import assign_channels
from cytovi_workflow.ingest.request import MarkerRow

SPELLINGS = [
    ["CD11b", "209Bi_CD11b", "cd11b", "CD11b BV421", "BV421-CD11b", "CD11b (Bi209Di)", "CD11b-AB"],
    ["HLA-DR", "HLADR", "HLA DR-FITC", "174Yb_HLA-DR", "HLA.DR", "HLA-DR APC-Cy7"],
    ["CCR7", "CD197", "167Er_CD197_CCR7", "CD197 (CCR7) PE-Dazzle594", "CCR7_TotalSeqB"],
    ["CD45RA", "CD45RA Alexa Fluor™ 700", "CD45RA;FITC;530/30@488/B", "CD45RA PerCP-Cy5.5"],
    ["CD45RO"],
    ["CD45", "89Y_CD45", "anti-human CD45", "Cd112_CD45"],
    ["CD45.1"],
    ["CD45.2"],
    ["CD112", "CD112 PE"],
    ["CD142"],
    ["CD14_2"],
    ["CD14"],
    ["CD8", "CD8a", "CD8\N{GREEK SMALL LETTER ALPHA}"],
    ["CD8b"],
    ["TCRgd", "TCR\u03b3δ", "gdTCR"],
    ["TCR-AB", "TCRab"],
    ["NK1.1", "NK1/1"],
    ["B220", "CD45R"],
    ["PD-1", "CD279"],
    ["PD-L1"],
    ["CD4", "CD4+", "CD4 B525", "CD4 Y585-PE-A", "CD4-R-PE", "CD4 Violet660-A", "CD4 KO", "CD4PE"],
    ["CD4-"],
    ["CD5", "CD5 FL1-H", "CD5 B530/30", "CD5 Horizon V500-C", "CD5 PerCP5.5", "CD5_VL1"],
    ["CD44", "CD44-169 (v) (v2)", "169_CD44", "CD44 (IM7)", "CD44 KIRAVIA Blue 520"],
    ["CD169", "CD-169", "CD169_170"],
    ["CD49f", "CD49fpur", "CD49f biotin"],
    ["CD90", "CD90bio", "Thy1.2"],
    ["CD123", "143Nd_CD123_IL-3R"],
    ["CD16/32", "CD16_32", "CD16/CD32"],
    ["CD3;CD19", "CD3/CD19"],
    ["CD152 (intracellular)"],
    ["CD152"],
    ["pSTAT3 Y705", "pSTAT3 (Y705) PE"],
    ["pSTAT3"],
    ["BRAF V600"],
    ["BRAF"],
    ["Ter-119", "Ter119"],
    ["HLA-AB"],
    ["HLA"],
    ["IgA"],
    ["Ig\N{GREEK SMALL LETTER ALPHA}", "CD79a"],
]

ANTIBODIES = ["P38", "P53", "B7", "ID2", "DNA-PK", "PI-9", "Clusterin", "Granzyme-A", "FSCN1"]
DEATH_DYES = ["PI", "L/D Aqua", "LD eF780", "Live", "Fixable Viability Dye", "PI stain", "FVS700"]


def test_spellings_join_and_markers_stay_apart():
    keys = [set(map(marker_key, spellings)) for spellings in SPELLINGS]
    assert [
        spellings for spellings, found in zip(SPELLINGS, keys, strict=True) if len(found) > 1
    ] == []
    assert len(set.union(*keys)) == len(SPELLINGS)
    assert marker_name("141Pr_CD196_CCR6") == "CD196"


def roles(names, *rows):
    detectors, stains = zip(*(name.partition(":")[::2] for name in names), strict=True)
    channels, _ = assign_channels(detectors, stains, [MarkerRow(**row) for row in rows])
    return [channel.name if channel.role == "marker" else channel.role for channel in channels]


@pytest.mark.parametrize(
    "expected",
    [
        {"Time": "time", "FSC-A": "scatter", "SS Log": "scatter", "FITC-A:CD3": "CD3"},
        {
            "DAPI-A:CD4": "CD4",
            "V1-A:Zombie NIR": "viability",
            "PE-A": "ignore",
            "FL2-A:B7-H3": "B7-H3",
        },
        {"BL1-A:CD3-FITC-A": "CD3", "BL1-H:CD3-FITC-H": "ignore", "YL1-A:HLA-A": "HLA-A"},
        {"PE-A:CD3": "ignore", "Comp-PE-A:CD3": "CD3", "AF-A": "ignore"},
        {
            "Ir191Di:191Ir": "dna",
            "Pd102Di:BC1": "barcode",
            "Ce140Di:140Ce_Bead": "bead",
            "Y89Di:CD45": "CD45",
        },
        {
            "Event_length": "length",
            "Pt195Di:195Pt": "ignore",
            "Center": "ignore",
            "Nd142Di:CD19": "CD19",
        },
        {"FSC-H": "scatter", "FL1-H": "FL1-H", "FL2-H": "FL2-H"},
        {"FL1-A:CD303": "CD303", "B515-A": "ignore", "FL3-A:B220": "B220", "FL4-A:gp350": "gp350"},
        {"FL1-H:CD3": "CD3", "FL1-A": "ignore"},
        {"Cd112Di:CD14": "CD14", "Cd114Di:CD14": "CD14_2"},
        {f"FL{n}-A:{name}": name for n, name in enumerate(ANTIBODIES)},
        {f"FL{n}-A:{name}": "viability" for n, name in enumerate(DEATH_DYES)} | {"PE-A:CD3": "CD3"},
        {"V1-A:CD14/CD19/LD": "CD14/CD19/LD", "V2-A:Hoechst 33342": "dna", "V3-A:NA": "ignore"},
        {"CD3:NA": "CD3", "P53:NA": "P53", "Unnamed 0": "ignore", "row.names": "ignore"},
        {"B1-A:Cyclin B1": "Cyclin B1", "V1-A:V1-A": "ignore", "Foo 12-A:CD3 Foo 12": "CD3"},
        {
            "ArAr80Di:80ArAr": "ignore",
            "Sr88Di:88Sr": "ignore",
            "Ba138Di:138Ba_water": "ignore",
            "Ce140Di:Beads140": "bead",
            "Eu151Di:151Eu_CD123_Bead": "CD123",
            "Cd111Di:CD3-111": "CD3",
            "Y89Di:89Y_CD45-BC1": "barcode",
            "I127Di:127I_IdU": "IdU",
            "Sn120Di:Tin": "ignore",
            "Er170Di:170ErCD8": "CD8",
            "(Ir191)Di:NA-191": "dna",
            "Pt194Di:cisPt1": "viability",
        },
        {f"Nd{142 + n}Di:CD{n + 1}__{7 * n}": f"CD{n + 1}" for n in range(6)},
        {"530/30:CD3": "ignore", "*530/30:CD3": "CD3"},
        {"FL1 INT LIN:CD3": "ignore", "FL1 INT LOG:CD3": "CD3", "FL1 PEAK LIN:CD3": "ignore"},
        {"FITC-A": "FITC-A", "PE-A": "PE-A", "Newdye-A": "Newdye-A"},
        {"FL1-A:FITC-A": "FL1-A", "FL2-A:PE-A": "FL2-A", "FL3-A:Newdye 700-A": "FL3-A"},
        {"CD3-A": "CD3", "Perforin-A": "Perforin", "PE-A": "ignore"},
    ],
)
def test_roles(expected):
    assert roles(expected) == list(expected.values())


def test_the_sheet_names_swaps_and_switches_channels():
    names = ["FSC-A", "FL1-A:CD4 FITC", "FL2-A:CD8", "FL3-A", "FL4-A:CD197"]
    assert roles(
        names,
        {"channel": "fsc-a", "role": "Marker"},
        {"channel": "CD4", "marker": "CD8"},
        {"channel": "CD8", "marker": "CD4"},
        {"channel": "FL3-A", "marker": "CD19"},
        {"channel": "CCR7", "role": "unusable"},
        {"channel": "CD197", "marker": "CD197", "role": "marker"},
    ) == ["FSC-A", "CD8", "CD4", "CD19", "unusable"]


def test_a_name_in_the_sheet_outranks_the_detectors():
    names = ["FITC-A", "7-AAD-A", "PE-A", "APC-A", "DAPI-A"]
    assert roles(names) == ["FITC-A", "viability", "PE-A", "APC-A", "viability"]
    assert roles(
        names,
        {"channel": "FITC-A", "marker": "CD8"},
        {"channel": "7-AAD-A", "marker": "Nur77"},
        {"channel": "PE-A", "marker": "Zombie Yellow"},
        {"channel": "APC-A"},
    ) == ["CD8", "Nur77", "viability", "ignore", "viability"]
    assert roles(["V1-A:Zombie", "V2-A:CD3"], {"channel": "V1-A", "marker": "Z"})[0] == "viability"


def test_cleaning_a_name_twice_changes_nothing():
    names = [marker_name(name) for spellings in SPELLINGS for name in spellings]
    assert list(map(marker_name, names)) == names
