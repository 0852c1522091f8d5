"""Files that `make generated` writes must not drift from their sources."""

import runpy
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from running import REPOSITORY

PINS = runpy.run_path(str(REPOSITORY / "tools/pins.py"))
REFERENCE = runpy.run_path(str(REPOSITORY / "tools/config_reference.py"))
STALE = "run `make generated`"


def pinned(lines):
    requirements = map(Requirement, lines)
    return {each.name: str(each.specifier).removeprefix("==") for each in requirements}


def unmet(wanted, pins):
    return [
        str(each)
        for each in map(Requirement, wanted)
        if (name := canonicalize_name(each.name)) not in pins or pins[name] not in each.specifier
    ]


VERSIONS = pinned(PINS["VERSIONS"].read_text().splitlines())


def test_the_version_list_satisfies_the_project_and_has_no_addresses():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    groups = [project["project"]["dependencies"], project["dependency-groups"]["dev"]]
    groups += project["project"]["optional-dependencies"].values()
    assert not unmet([line for group in groups for line in group], VERSIONS), STALE
    assert "://" not in PINS["VERSIONS"].read_text()


@pytest.mark.parametrize("name", PINS["environments"]())
def test_conda_pins_are_those_of_the_version_list(name):
    environment = yaml.safe_load((REPOSITORY / f"envs/{name}.yaml").read_text())
    pins = pinned(environment["dependencies"][-1]["pip"])
    assert environment["channels"] == ["conda-forge"]
    own = [f"{package}=={version}" for package, version in pins.items() - VERSIONS.items()]
    allowed = PINS["TORCH_AND_CUDA"] if name == "model-older-gpus" else ()
    assert all(pin.startswith(allowed) for pin in own), STALE
    assert not unmet(PINS["environments"]()[name], pins), STALE
    assert ("torch" in pins) == name.startswith("model")


def test_the_key_reference_and_the_schema_are_current():
    for path, text in REFERENCE["files"]().items():
        assert path.read_text("utf-8") == text, STALE


def test_every_key_is_explained():
    rows = (REPOSITORY / "config/README.md").read_text("utf-8").splitlines()
    assert len(rows) > 100
    assert not [row for row in rows if row.endswith("|  |")]
