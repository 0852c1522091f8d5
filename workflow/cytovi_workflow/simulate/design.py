"""Which specimens to simulate. The rules load this, so it imports nothing heavy."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import TECHNOLOGIES
from cytovi_workflow.sheets.reading import column_key
from cytovi_workflow.sheets.samples import Sample

FOLDER = Path("simulated")


class Specimen(BaseModel, frozen=True):
    """What the simulator reads from one row of the sample sheet."""

    sample: str
    batch: str = "all"
    panel: str = "all"
    donor: str | None = None
    condition: str | None = None
    technology: Literal["flow", "cytof", "citeseq"] = "flow"
    events: int | None = Field(default=None, ge=1)
    burden: float = Field(default=0, ge=0, le=0.95)
    """The tumour's share of the cells."""
    light_chain: Literal["kappa", "lambda"] = "kappa"
    labelled: bool = False


def crossed_design(donors: int = 12, batches: int = 3, panels: int = 2) -> list[Specimen]:
    """Every donor in every panel; controls and cases take turns and are spread over batches."""
    return [
        Specimen(
            sample=f"D{donor + 1:02}_P{panel + 1}",
            batch=f"run{donor // 2 % batches + 1}",
            panel=f"P{panel + 1}",
            donor=f"D{donor + 1:02}",
            condition=("control", "case")[donor % 2],
            labelled=donor < 4,
        )
        for donor in range(donors)
        for panel in range(panels)
    ]


def write_sheet(sheet: Path, specimens: list[Specimen], folder: str = "simulated/cohort") -> None:
    """Write a sample sheet that names files in `folder`, which is relative to the sheet."""
    import pandas as pd

    table = pd.DataFrame([specimen.model_dump(exclude_unset=True) for specimen in specimens])
    stems = folder + "/" + table["sample"]
    table.insert(
        1, "file", stems + [".h5ad" if s.technology == "citeseq" else ".fcs" for s in specimens]
    )
    table["labels"] = (stems + ".labels.csv").where([s.labelled for s in specimens])
    table = table.drop(columns="labelled", errors="ignore").dropna(axis=1, how="all")
    table.to_csv(sheet, sep="\t", index=False)


def is_simulated(sample: Sample) -> bool:
    """Only files under `simulated/` are ever written, so that no real file can be replaced."""
    return all(
        Path(path).resolve().is_relative_to(FOLDER.resolve())
        for path in (sample.file, sample.labels)
        if path
    )


def specimen_of(sample: Sample) -> Specimen:
    cells = {column_key(name): text for name, text in sample.columns.items()}
    row = {name: cells.get(column_key(name), "") for name in Specimen.model_fields}
    row |= {
        "technology": TECHNOLOGIES.get(column_key(row["technology"]), row["technology"]),
        "light_chain": row["light_chain"].lower(),
        "burden": row["burden"].replace(",", "."),
        # 300.000 may mean 300 or 300,000, so it is refused as 300,000 is.
        "events": row["events"].removesuffix(".0").replace(".", ","),
        "labelled": str(bool(sample.labels)),
    }
    try:
        return Specimen.model_validate({name: text for name, text in row.items() if text})
    except ValidationError as error:
        problem = error.errors()[0]
        raise WorkflowError(
            f"Cannot simulate sample '{sample.name}', column {problem['loc'][0]}: {problem['msg']}."
        ) from None


def truth_path(file: str | Path) -> Path:
    return Path(file).with_suffix(".truth.parquet")
