"""The version that every stored format carries."""

from pathlib import Path

from cytovi_workflow.core.errors import WorkflowError


def refuse_newer(folder: Path, version: int, newest: int) -> None:
    if version > newest:
        raise WorkflowError(
            f"{folder} has format version {version}, and this release reads up to {newest}. "
            "Upgrade cytovi-workflow."
        )
