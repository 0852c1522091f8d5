"""From a cohort's raw cytometry files to a paper's results with CytoVI."""

from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.4.0"
__all__ = ["SNAKEFILE", "io", "pl", "pp", "read_fcs", "tl"]

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the Snakefile inside the package; a checkout has it at its root.
_ROOT = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parent.parent
SNAKEFILE = str(_ROOT / "Snakefile")


def __getattr__(name: str) -> Any:
    """The Snakefile imports this package, so the API loads only when it is first used."""
    if name == "read_fcs":
        return import_module(f"{__name__}.io").read_fcs
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
