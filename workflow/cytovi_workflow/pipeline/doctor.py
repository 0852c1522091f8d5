"""`cytovi-workflow doctor`: will an analysis run here, and if not, what is to be changed?"""

import getpass
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from snakemake.cli import parse_args
from snakemake.settings.types import DeploymentMethod

from cytovi_workflow import SNAKEFILE, __version__
from cytovi_workflow.core.errors import some
from cytovi_workflow.pipeline import recovery
from cytovi_workflow.pipeline.resources import gpu_resources, site_of
from cytovi_workflow.pipeline.rules import PACKAGE
from cytovi_workflow.pipeline.slurm import ask, keeps_accounts
from cytovi_workflow.pipeline.software import installed
from cytovi_workflow.pipeline.trial import Trial

TRIALS = Path(SNAKEFILE).parent / "workflow/rules/doctor.smk"
REMEDIES = {
    "account": "Set slurm_account in the profile.",
    "partition": "Set slurm_partition or gpu_partition in the profile.",
    "gres|gpu|node configuration": "Set gpu_request, gpu_type or gpu_partition in the profile.",
    "": "Correct or add that setting in the profile's default-resources.",
}
"""By a pattern in Slurm's refusal."""


class Check(NamedTuple):
    finding: str
    remedy: str = ""
    """Only of a check that failed."""

    def __str__(self) -> str:
        if self.remedy:
            return f"FAILED  {self.finding}\n        {self.remedy}"
        return f"ok      {self.finding}"


def check_install(uses_conda: bool) -> Iterator[Check]:
    again = "Install the workflow again, with `make install` or pip."
    if not installed("cytovi-workflow"):
        yield Check("The workflow is not installed in this Python.", again)
        return
    wrong = [
        f"{wanted} (found: {found or 'none'})"
        for wanted in map(Requirement, metadata.requires("cytovi-workflow") or [])
        if not wanted.marker
        and not ((found := installed(wanted.name)) and wanted.specifier.contains(found, True))
    ]
    if wrong:
        yield Check(f"The installation lacks {', '.join(wrong)}.", again)
    else:
        yield Check(f"cytovi-workflow {__version__} has the libraries that it needs.")
    if uses_conda and not shutil.which("conda"):
        yield Check("conda is not on the PATH.", "Put it there, or leave out --sdm conda.")


def check_partitions(site: Mapping[str, str], sinfo: str) -> Iterator[Check]:
    """`sinfo` has lines of `partition|generic resources`, with a star after the default one."""
    cards: dict[str, set[str]] = {}
    default = ""
    for line in sinfo.split():
        name, _, generic = line.partition("|")
        default = name.rstrip("*") if name.endswith("*") else default
        found = re.findall(r"\bgpu:(?:([^:(),]+):)?\d", generic)
        cards.setdefault(name.rstrip("*"), set()).update(found)

    def placed(line: str, names: str, jobs: str, choices: list[str]) -> Check:
        if set(names.split(",")) <= set(choices):
            return Check(f"Jobs {jobs} go to the partition {names}.")
        fault = f"cannot go to '{names}'" if names else "have no default partition"
        remedy = f"Set {line} in the profile to one of {some(choices, 12)}."
        return Check(f"Jobs {jobs} {fault}.", remedy)

    ordinary = site.get("slurm_partition", default)
    yield placed("slurm_partition", ordinary, "without a GPU", list(cards))
    if not gpu_resources(site, bool):
        return
    if not (with_gpus := [name for name in cards if cards[name]]):
        yield Check("No partition has GPUs.", "Set `gpu_request: none` in the profile.")
        return
    names = site.get("gpu_partition", ordinary)
    yield (check := placed("gpu_partition", names, "with a GPU", with_gpus))
    types = sorted({kind for name in names.split(",") for kind in cards.get(name, ()) if kind})
    if not check.remedy and (kind := site.get("gpu_type")) and kind not in types:
        others = f", or set it to one of {some(types)}" if types else ""
        remedy = f"Remove gpu_type from the profile{others}."
        yield Check(f"The partition {names} has no GPU of the type '{kind}'.", remedy)


def check_account(site: Mapping[str, str]) -> Iterator[Check]:
    if not keeps_accounts():
        yield Check("Slurm keeps no accounting here, so jobs are followed with squeue.")
        return
    user = f"user={getpass.getuser()}"
    own = ask("sacctmgr", "-nP", "show", "associations", user, "format=account").stdout.split()
    if (account := site.get("slurm_account")) and own and account.lower() not in own:
        remedy = f"Set slurm_account in the profile to one of {some(own, 12)}."
        yield Check(f"'{account}' is not one of your accounts.", remedy)
    else:
        used = f"the account {account}" if account else "your default account"
        yield Check(f"Accounting works, and jobs use {used}.")


def check_slurm(site: Mapping[str, str]) -> Iterator[Check]:
    sinfo = ask("sinfo", "--noheader", "--all", "--format=%P|%G")
    if sinfo.returncode:
        said = sinfo.stderr.strip().rpartition("\n")[2]
        yield Check(f"Slurm does not answer: {said}", "Run this on the cluster's login node.")
        return
    yield from check_partitions(site, sinfo.stdout)
    yield from check_account(site)


def check_trial(trial: Trial, asked_for_gpu: bool) -> Iterator[Check]:
    yield Check(f"The CPU trains at {trial.cpu.steps_per_second:.0f} steps a second.")
    if trial.gpu:
        speed = trial.gpu.steps_per_second
        yield Check(
            f"The GPU ({trial.card}) trains at {speed:.0f} steps a second, "
            f"{speed / trial.cpu.steps_per_second:.1f} times the CPU's speed."
        )
        figures = (
            f"(ELBO {trial.gpu.elbo:.1f} against {trial.cpu.elbo:.1f}; the distances between "
            f"cells correlate at {trial.agreement:.3f})"
        )
        if trial.agrees:
            yield Check(f"The GPU gives the CPU's result {figures}.")
        else:
            remedy = "Set `training: {device: cpu}` in the config, and report this output."
            yield Check(f"The GPU does not give the CPU's result {figures}.", remedy)
    elif asked_for_gpu or trial.is_at_hand:
        without = " To do without, set `gpu_request: none` in the profile." * asked_for_gpu
        yield Check("The job's GPU cannot be used.", trial.fault + without)
    else:
        yield Check("There is no GPU, and an analysis needs none.")


def _failure(folder: Path, output: str) -> Check:
    (log := folder / "snakemake.log").write_text(output)
    if refusal := re.search(
        r"The error message was '(.*?)'\.\n|failed with exception: (.*)", output
    ):
        said = (refusal[1] or refusal[2]).partition("For further error details")[0]
        remedy = next(text for sign, text in REMEDIES.items() if re.search(sign, said, re.I))
        return Check(f"A job was refused: {said}", remedy)
    if errors := recovery.logged_errors(map(str, folder.glob("doctor_*.log")), 0, is_brief=True):
        return Check(f"A job failed. {errors.strip()}", "Install the workflow again.")
    return Check(
        f"A job did not finish. See {log.absolute()}",
        "Check that the nodes can read the installation, and write to this folder.",
    )


def check_jobs(options: list[str], uses_conda: bool, asked_for_gpu: bool) -> Iterator[Check]:
    """In the analysis's folder, which the nodes must share. Its logs stay only after a failure."""
    Path(".snakemake").mkdir(exist_ok=True)
    folder = Path(".snakemake", Path(tempfile.mkdtemp(prefix="doctor-", dir=".snakemake")).name)
    config = {"library": str(PACKAGE.parent), "folder": str(folder), "conda": uses_conda}
    (folder / "config.json").write_text(json.dumps(config))
    command = [sys.executable, "-P", "-m", "snakemake", "doctor_libraries", "doctor_training"]
    command += [*options, "--snakefile", str(TRIALS), "--configfile", str(folder / "config.json")]
    command += ["--cores", "1", "--retries", "0"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if (libraries := folder / "libraries.json").is_file():
        yield Check(f"A job on {json.loads(libraries.read_text())['node']} loads the libraries.")
    if (training := folder / "training.json").is_file():
        yield from check_trial(Trial.model_validate_json(training.read_text()), asked_for_gpu)
    if done.returncode:
        yield _failure(folder, done.stdout)
    else:
        shutil.rmtree(folder)


def _tell(checks: Iterator[Check]) -> bool:
    """Whether all passed."""
    passed = True
    for check in checks:
        print(check, flush=True)
        passed &= not check.remedy
    return passed


def doctor(options: list[str]) -> bool:
    """`options` are Snakemake's, as a run would be given them."""
    _, given = parse_args([*options, "--workflow-profile", "none"])
    uses_conda = given.use_conda or DeploymentMethod.CONDA in given.software_deployment_method
    site, on_slurm = site_of(given.default_resources), given.executor == "slurm"
    passed = _tell(check_install(uses_conda))
    if on_slurm:
        passed &= _tell(check_slurm(site))
    if not passed:
        print("Put that right, and run this again to try two short jobs.")
        return False
    print("Trying two short jobs" + ", which may wait in the queue" * on_slurm + ".", flush=True)
    return _tell(check_jobs(options, uses_conda, on_slurm and bool(gpu_resources(site, bool))))
