import os
import runpy

import pytest
import torch
from host_path import PACK, find_host
from scenes import Scene

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton
runpy.run_path(str(PACK / "tests" / "host" / "probe" / "small_convolutions.py"))


@pytest.fixture(scope="session")
def scene():
    return Scene()


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return torch.device(request.param)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "server" in item.fixturenames:  # so that only one worker starts a host
            item.add_marker(pytest.mark.xdist_group("host"))


def pytest_terminal_summary(terminalreporter):
    if find_host() is None:
        message = "NO COMFYUI FOUND: THE HOST TESTS WERE SKIPPED. Set COMFYUI_PATH to run them."
        terminalreporter.write_sep("!", message, red=True, bold=True)
