import shutil

import numpy as np
import pytest

from tests.runs import adder


@pytest.fixture(scope="package")
def learner(tmp_path_factory):
    """An adder that learns two rows of sums every ten steps, but never its held-out 15 + 15."""
    right = np.broadcast_to(np.arange(16)[:, None] < 2 * np.arange(11)[:, None, None], (11, 16, 16)).copy()
    right[:, 15, 15] = False
    return adder(tmp_path_factory.mktemp("runs") / "adder.npz", right, held_out=np.arange(256) == 255)


@pytest.fixture(scope="package")
def markup():
    return "</script></title><b id=x onclick='1'>&amp; {{ 7*7 }} $_ 中"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def visit(browser):
    """Opens a file offline, and fails the tests if it errs or asks for anything else."""
    from tests.reports.browsing import settle  # which needs playwright

    complaints, context = [], browser.new_context(offline=True, viewport={"width": 1200, "height": 900})

    def opened(path, fragment=""):
        page = context.new_page()
        for event in ("pageerror", "console"):
            page.on(event, lambda message: complaints.append(message))
        page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or complaints.append(r))
        page.goto(path.as_uri() + fragment)
        settle(page)
        return page

    yield opened
    context.close()
    assert not complaints
