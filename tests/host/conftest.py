import pytest
import tiny_geometry
import tiny_models as tiny
from comfy_server import Graph, serve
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
