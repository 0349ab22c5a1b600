"""Chromium, as it is found on the PATH, with no network."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from deatlas.utils.filesystem import BUNDLE_DIRECTORY


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.fail("these tests need chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page from its file. Any error in it, or request that fails, fails the test."""
    errors, context = [], browser.new_context(offline=True)

    def open_page(address, width=1200, site=BUNDLE_DIRECTORY / "figures"):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", errors.append)
        page.on("requestfailed", errors.append)
        page.goto(f"{site.as_uri()}/{address}")
        if address.startswith("atlas"):
            page.wait_for_selector("#view[aria-busy=false]")
        return page

    yield open_page
    context.close()
    assert not errors
