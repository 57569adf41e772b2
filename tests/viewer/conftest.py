"""Headless Chromium: the one on the PATH, or in `BDR_CHROMIUM`."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("BDR_CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.fail("Install Chromium, or set BDR_CHROMIUM to a browser of its family.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens files, and afterwards holds that they asked for nothing and complained of nothing."""
    context = browser.new_context(viewport={"width": 1240, "height": 900}, offline=True)
    page, requested, opened, complaints = context.new_page(), [], [], []
    page.on("request", lambda request: requested.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))

    def open_file(path):
        opened.append(path.as_uri())
        page.goto(opened[-1])
        return page

    yield open_file
    context.close()
    assert complaints == []
    assert requested == opened
