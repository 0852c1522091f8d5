"""The `cytovi-workflow` command."""

import argparse
import logging
import os
import shutil
import sys
from pathlib import Path

from cytovi_workflow import SNAKEFILE, __version__
from cytovi_workflow.config.reading import read_config
from cytovi_workflow.core.errors import WorkflowError


def init(
    directory: Path, fcs: Path, barcodes: Path | None = None, controls: Path | None = None
) -> None:
    from cytovi_workflow.pipeline.new_project import draft_analysis

    written = draft_analysis(directory, fcs, barcodes, controls)
    profile = directory.resolve() / "slurm"
    if not profile.exists():
        profile.mkdir()
        written.append(
            shutil.copyfile(
                Path(SNAKEFILE).parent / "profiles/slurm/config.yaml", profile / "config.yaml"
            )
        )
    print(*(f"Wrote {path}" for path in written), sep="\n")
    print(f"Check them, then: cytovi-workflow run {directory} [--profile slurm]")


def config_of(directory: Path) -> Path:
    """Beside the sheets or, as in a clone of the repository, where Snakemake workflows keep it."""
    nested = directory / "config/config.yaml"
    own = directory / "config.yaml"
    return nested if nested.is_file() and not own.is_file() else own


def snakemake_arguments(directory: Path, options: list[str]) -> list[str]:
    """The user's options, the workflow, the config and, unless they say otherwise, all cores."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cores", "-c", "--jobs", "-j", "--profile", "--executor", "-e", nargs="?")
    parser.add_argument("--configfile", "--configfiles", nargs="+", default=[])
    given, _ = parser.parse_known_args(options)
    end = options.index("--") if "--" in options else len(options)
    ours = ["--configfile", str(config_of(directory)), *given.configfile]
    if given.cores is None and "SNAKEMAKE_PROFILE" not in os.environ:
        ours += ["--cores", "all"]
    ours += ["--snakefile", SNAKEFILE, "--directory", str(directory)]
    return [*options[:end], *ours, *options[end:]]


def run(directory: Path, options: list[str]) -> int:
    if not (config := config_of(directory)).is_file():
        raise WorkflowError(
            f"There is no config.yaml in {directory}. "
            f"Draft one with: cytovi-workflow init {directory} --fcs FOLDER"
        )
    keys = read_config(config)  # Snakemake would not say which line is wrong.
    passed_on = [option for option in options if option != "--verbose"]
    arguments = snakemake_arguments(directory.resolve(), passed_on)
    # Snakemake looks for `--profile slurm` where it was started.
    os.chdir(directory)
    if "--verbose" in options:
        os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *arguments])
    from cytovi_workflow.pipeline.terminal import run_briefly

    moved = keys.get("pathvars")
    return run_briefly(
        arguments, Path(moved.get("logs", "logs") if isinstance(moved, dict) else "logs")
    )


def doctor(words: list[str]) -> int:
    """`words` may start with the analysis's folder."""
    from cytovi_workflow.pipeline.doctor import doctor

    if words and not words[0].startswith("-"):
        os.chdir(words.pop(0))
    return 0 if doctor(words) else 1


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="cytovi-workflow", description="From a cohort's raw cytometry files to CytoVI results."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    drafting = commands.add_parser("init", help="draft a config, sheets and a Slurm profile")
    drafting.add_argument("directory", metavar="DIR", type=Path, help="the new analysis")
    drafting.add_argument("--fcs", metavar="FOLDER", type=Path, required=True, help="its FCS files")
    drafting.add_argument("--barcodes", metavar="KEY", type=Path, help="the key of CyTOF pools")
    drafting.add_argument(
        "--controls", metavar="FOLDER", type=Path, help="single stains, unless in or beside --fcs"
    )
    running = commands.add_parser("run", help="run DIR/config.yaml")
    running.add_argument("directory", metavar="DIR", type=Path, help="the analysis")
    running.add_argument("--verbose", action="store_true", help="print Snakemake's whole log")
    running.add_argument(
        "options", nargs=argparse.REMAINDER, help="for Snakemake; relative paths start at DIR"
    )
    commands.add_parser(
        "doctor",
        help="check the installation, a profile and the GPU",
        usage="%(prog)s [DIR] [--profile NAME] [other options for Snakemake]",
        description="Check the installation, a profile and the GPU, with two short jobs in DIR.",
    )
    given, words = parser.parse_known_args()
    if words and given.command != "doctor":
        parser.error(f"unrecognized arguments: {' '.join(words)}")
    try:
        if given.command == "init":
            logging.basicConfig(format="%(message)s")
            init(given.directory, given.fcs, given.barcodes, given.controls)
        elif given.command == "doctor":
            sys.exit(doctor(words))
        else:
            sys.exit(run(given.directory, given.options + ["--verbose"] * given.verbose))
    except (WorkflowError, OSError) as error:
        sys.exit(f"Error: {error}")
