import os
from pathlib import Path

import pytest
from filelock import FileLock

from running import prepare_demo, run_workflow


@pytest.fixture(scope="session", autouse=True)
def compiled_code(tmp_path_factory):
    """The workflows of all tests share what JAX compiles for scib-metrics."""
    folder = tmp_path_factory.getbasetemp().parent / "jax"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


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
    # Parallel workers have a folder each, side by side, and share one run.
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    with FileLock(directory.with_suffix(".lock")):
        run_workflow(directory if directory.exists() else prepare_demo(directory))
    return directory


def pytest_collection_modifyitems(items):
    """Slurm's tests mostly wait for the queue, so they start first and the rest run beside them."""
    items.sort(key=lambda item: item.path.name != "test_slurm.py")
