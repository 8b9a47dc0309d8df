import os

import pytest
import torch
from host_path import find_host
from scenes import Scene

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton


@pytest.fixture(scope="session")
def scene():
    return Scene()


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return torch.device(request.param)


def pytest_terminal_summary(terminalreporter):
    if find_host() is None:
        message = "NO COMFYUI FOUND: THE HOST TESTS WERE SKIPPED. Set COMFYUI_PATH to run them."
        terminalreporter.write_sep("!", message, red=True, bold=True)
