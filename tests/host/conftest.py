import re
import shutil

import pytest
import tiny_geometry
import tiny_models as tiny
from comfy_server import Graph, front_end, serve
from host_path import find_host


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if (host := find_host()) is None:
        pytest.skip("no ComfyUI found: set COMFYUI_PATH")
    base = tmp_path_factory.mktemp("comfyui")
    tiny.install(base / "models")
    tiny_geometry.install(base / "models")
    with serve(host, base) as running:
        yield running


@pytest.fixture
def graph(server):
    return Graph(server)


@pytest.fixture(scope="module")
def browser(server):
    """Closed after each module, since an open page keeps drawing."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with front_end(server, chromium) as page:
        yield page


@pytest.fixture(params=["canvas", "vue"])
def page(browser, request):
    """In each node renderer. An error in the page fails the test."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message),
    }
    setting = "on => app.ui.settings.setSettingValueAsync('Comfy.VueNodes.Enabled', on)"
    browser.evaluate(setting, request.param == "vue")
    for event, listener in listeners.items():
        browser.on(event, listener)
    yield browser
    for event, listener in listeners.items():
        browser.remove_listener(event, listener)
    # The host's own requests for files that a fresh install lacks, or for the internet; and its
    # own early look at the graph while a page reloads.
    harmless = "Failed to load resource|Content Security Policy|graph accessed before init"
    assert not [str(each) for each in errors if not re.search(harmless, str(each))]
