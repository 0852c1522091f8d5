"""Run the workflow as users do."""

import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SNAKEMAKE = Path(sys.executable).with_name("snakemake")


def workflow_command(directory, *args):
    command = [sys.executable, "-m", "snakemake", "--snakefile", REPOSITORY / "Snakefile"]
    command += ["--directory", directory, "--configfile", Path(directory) / "config.yaml"]
    return [*command, "--cores", "2", *args]


def run_command(command, check=True, **options):
    """`stdout` has both streams."""
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert not check or result.returncode == 0, result.stdout[-5000:]
    return result


def run_workflow(directory, *args, check=True):
    """Run Snakemake on `directory/config.yaml`."""
    return run_command(workflow_command(directory, *args), check)


def clone(folder):
    """What a run needs of a fresh clone, with any edits not yet committed."""
    for name in ("workflow", "config", "envs", "profiles"):
        shutil.copytree(REPOSITORY / name, folder / name)
    for name in ("Snakefile", "slurm"):
        shutil.copy(REPOSITORY / name, folder, follow_symlinks=False)
    return folder


def prepare_demo(directory):
    """The demo's config and sheet, in a folder of their own."""
    shutil.copytree(REPOSITORY / "config", directory / "config")
    shutil.copy(REPOSITORY / "config/config.yaml", directory)
    return directory
