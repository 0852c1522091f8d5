"""A cohort small enough to be run again and again, and what tests ask of its results."""

import hashlib
import time

import yaml

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import crossed_design, write_sheet
from cytovi_workflow.simulate.files import write_specimen

SPECIMENS = [
    specimen.model_copy(update={"labelled": False}) for specimen in crossed_design(4, 1, panels=1)
]
CONFIG = {"samples": "samples.tsv", "training": {"steps": 200}}


def write_small_cohort(directory, listed=3, **config):
    """Four FCS files in `fcs/`, of which the sheet lists the first few."""
    (directory / "fcs").mkdir(parents=True, exist_ok=True)
    cohort = Cohort(Simulation(events=500), SPECIMENS)
    for specimen in SPECIMENS:
        write_specimen(cohort, specimen, directory / f"fcs/{specimen.sample}.fcs", None, None)
    write_sheet(directory / "samples.tsv", SPECIMENS[:listed], "fcs")
    (directory / "config.yaml").write_text(yaml.safe_dump(CONFIG | config))
    return directory


def checksums(folder, pattern="*"):
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in sorted(folder.rglob(pattern))
        if path.is_file()
    }


def wait_for(condition, process):
    """Fails, rather than hangs, if the run that should bring it about ends first."""
    while not (found := condition()):
        assert process.poll() is None, "the run ended too soon"
        time.sleep(0.004)
    return found
