import uuid

import pytest
import tiny_models as tiny
import torch
from comfy_server import serve
from host_path import find_host


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if (host := find_host()) is None:
        pytest.skip("no ComfyUI found: set COMFYUI_PATH")
    base = tmp_path_factory.mktemp("comfyui")
    tiny.install(base / "models")
    with serve(host, base) as running:
        yield running


class Graph:
    """Builds an API prompt. Widgets take their defaults; tensors and dicts go in through files."""

    def __init__(self, server):
        self.server, self.nodes = server, {}

    def add(self, kind, **inputs):
        (info,) = self.server.call(f"/object_info/{kind}").values()
        for name, (socket, *options) in info["input"]["required"].items():
            if options and "default" in options[0]:
                inputs.setdefault(name, options[0]["default"])
            elif socket == "COMBO" and options[0]["options"]:
                inputs.setdefault(name, options[0]["options"][0])
        for name, value in inputs.items():
            if isinstance(value, torch.Tensor | dict):
                torch.save(value, self.server.base / "input" / (file := uuid.uuid4().hex))
                inputs[name] = self.add("ProbeIn", name=file)[0]
        key = str(len(self.nodes) + 1)
        self.nodes[key] = {"class_type": kind, "inputs": inputs}
        return [[key, slot] for slot in range(len(info["output"]))]

    def __getattr__(self, name):
        return lambda **inputs: self.add(f"WarpHammer{name}", **inputs)

    def values(self, *links):
        """Runs the prompt. Each value is taken once the first is ready."""
        files = [uuid.uuid4().hex for _ in links]
        for link, file in zip(links, files, strict=True):
            self.add("ProbeOut", value=link, name=file, after=links[0])
        self.server.run(self.nodes)
        return [torch.load(self.server.base / "input" / file) for file in files]


@pytest.fixture
def graph(server):
    return Graph(server)
