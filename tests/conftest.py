import os
from pathlib import Path

import pytest

from running import prepare_demo, run_workflow


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CYTOVI_TEST_DATA"):
        pytest.skip("CYTOVI_TEST_DATA is not set")
    return Path(os.environ["CYTOVI_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's finished working directory, shared by all tests: do not change it."""
    if finished := os.environ.get("CYTOVI_TEST_DEMO"):
        return Path(finished)
    directory = prepare_demo(tmp_path_factory.mktemp("demo"))
    run_workflow(directory)
    return directory
