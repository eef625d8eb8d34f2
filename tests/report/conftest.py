"""Fixtures that serve the page and open it in Chromium."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from sigsift.daemon.monitoring.http_server import create_routes, serve_http
from sigsift.daemon.monitoring.metrics import Metrics
from sigsift.daemon.monitoring.status import Status
from testing.external_tools import require_tool


@pytest.fixture(scope="package")
def browser():
    chromium = require_tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_tab(browser):
    """A function that opens a URL. Any other request, dialog, error or log line fails the test."""
    unexpected_events = []
    tabs = []

    def open_url(url, width=1280, **options):
        def check_request(request):
            if request.url != url:
                unexpected_events.append(request.url)

        tab = browser.new_page(viewport={"width": width, "height": 800}, **options)
        tabs.append(tab)
        for event_name in ("console", "dialog", "pageerror"):
            tab.on(event_name, lambda event: unexpected_events.append(repr(event)))
        tab.on("request", check_request)
        tab.goto(url)
        return tab

    yield open_url
    for tab in tabs:
        tab.close()
    assert unexpected_events == []


@pytest.fixture
def serve_page():
    """A function that serves a page as the daemon does, and returns its URL."""
    with ExitStack() as stack:

        def start_server(page, **status_fields):
            status = Status(**{"stream": "fleet", **status_fields})
            routes = create_routes(status, Metrics(), page)
            port = stack.enter_context(serve_http("127.0.0.1:0", routes))
            return f"http://127.0.0.1:{port}/"

        yield start_server
