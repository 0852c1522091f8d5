"""A report with known contents, alone in a folder as if mailed, and the browsers that open it."""

import pytest

from browsers import Browser
from known_report import write_report


@pytest.fixture(scope="session")
def mailed(tmp_path_factory):
    page = tmp_path_factory.mktemp("inbox") / "report.html"
    return page, write_report(tmp_path_factory.mktemp("results"), page)


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    browser = Browser(request.param, tmp_path_factory.mktemp("downloads"))
    yield browser
    browser.driver.quit()


@pytest.fixture
def tab(browser, mailed):
    """Fails the test on a script's error, or a request that the page's policy had to block."""
    browser.open(mailed[0])
    yield browser
    assert not browser.run("return window.faults ?? []")
