import os
import shutil

import pytest
from fastapi import FastAPI
from playwright.sync_api import sync_playwright
from starlette.testclient import TestClient

from collector import clock
from collector.api import endpoints
from collector.api.state import ServerState
from collector.app import App, LiveApp
from collector.auth.access import VISITOR, Visitor
from collector.web.routes import add_pages
from tests.support.events import at

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
FEATURES_OFF = (
    # Every window would spend a second on drawing its address bar's popups.
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    # Chromium heeds only the last such list, so these repeat Playwright's. They call home, or upset clicks.
    "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,PaintHolding",
)


def pytest_itemcollected(item):
    # The demo takes long to fill, so its crawl goes with the tests that open it in the browser.
    if {"browser", "demo"}.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Chromium was not found; install it to run this test"
        )
    with sync_playwright() as playwright:
        arguments = [*QUIET, f"--disable-features={','.join(FEATURES_OFF)}"]
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)


@pytest.fixture
def page(browser):
    """Fails its test on any console error, and on any request that leaves loopback."""
    context, faults = browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB"), []

    def keep_local(route):
        if route.request.url.startswith("http://127.0.0.1:"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    context.route("**/*", keep_local)
    opened = context.new_page()
    opened.faults = faults
    opened.on("console", lambda message: message.type == "error" and faults.append(message.text))
    opened.on("pageerror", lambda error: faults.append(str(error)))
    yield opened
    context.close()
    assert faults == []


@pytest.fixture
def client_at(deployment, monkeypatch):
    """Gives a client of the deployment's pages and API, in this process, with the clock at the given hour."""

    def client(hour, person=None):
        monkeypatch.setattr(clock, "now", lambda: at(hour))
        app = FastAPI()
        app.include_router(endpoints.router)
        add_pages(app)
        app.state.hopwatch = ServerState(LiveApp(App(deployment.store, deployment.config)), None, None)

        async def signed_in(scope, receive, send):
            await app(scope | {VISITOR: Visitor(person)}, receive, send)

        return TestClient(signed_in)

    return client
