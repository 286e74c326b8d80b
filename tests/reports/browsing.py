"""Driving the page in a browser."""

from contextlib import contextmanager

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
QUICK = {"size": "640x360", "fps": 10, "duration": 2}


def settle(page):
    """Until the video has the frame that the scrubber names."""
    page.wait_for_function("() => video.readyState === 4 && !video.seeking && sought === frame && known")


def step(page):
    return int(page.inner_text("#step").split()[1])


@contextmanager
def phone_page(browser, path):
    with browser.new_context(viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(path.as_uri())
        settle(page)
        yield page
