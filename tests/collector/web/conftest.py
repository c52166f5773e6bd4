import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
FEATURES_OFF = (
    # Every window would spend a second on drawing its address bar's popups.
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    # Chromium heeds only the last such list, so these repeat Playwright's. They call home, or upset clicks.
    "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,PaintHolding",
)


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
