import shutil

import pytest

#: Chromium resolves no name, and asks for nothing of its own accord.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic", "--disable-gpu"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture(scope="module", params=[(390, 844), (1280, 720)], ids=["phone", "laptop"])
def tab(request, browser):
    width, height = request.param
    return browser.new_page(viewport={"width": width, "height": height}, offline=True)
