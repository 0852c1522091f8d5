"""Run the workflow as users do."""

import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


def run_workflow(directory, *args, check=True):
    """Run Snakemake on `directory/config.yaml`. `stdout` has both streams."""
    command = [sys.executable, "-m", "snakemake", "--snakefile", REPOSITORY / "Snakefile"]
    command += ["--directory", directory, "--configfile", Path(directory) / "config.yaml"]
    result = subprocess.run(
        [*command, "--cores", "2", *args],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not check or result.returncode == 0, result.stdout[-5000:]
    return result


def prepare_demo(directory):
    """The demo's config and sheet, in a folder of their own."""
    shutil.copytree(REPOSITORY / "config", directory / "config")
    shutil.copy(REPOSITORY / "config/config.yaml", directory)
    return directory
