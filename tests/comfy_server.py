"""A real ComfyUI on loopback, with this pack installed in a scratch base directory."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager

import torch
from host_path import PACK

NAME = "ComfyUI-WarpHammer"


class PromptError(Exception):
    pass


class Server:
    patience = 600  # seconds for a prompt

    def __init__(self, base, port, pid):
        self.base, self.pid, self.url = base, pid, f"http://127.0.0.1:{port}"
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + route, data, {"Content-Type": "application/json"}
        )
        try:
            with self.opener.open(request, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            raise PromptError(error.read().decode()) from None

    def queue(self, graph):
        return self.call("/prompt", {"prompt": graph})["prompt_id"]

    def wait(self, prompt_id):
        deadline = time.monotonic() + self.patience
        while not (history := self.call(f"/history/{prompt_id}")):
            assert time.monotonic() < deadline, "the prompt never finished"
            time.sleep(0.05)
        return history[prompt_id]

    def run(self, graph):
        """The prompt's history entry. A failed node raises its message."""
        entry = self.wait(self.queue(graph))
        for kind, message in entry["status"]["messages"]:
            if kind == "execution_error":
                raise PromptError(f"{message['exception_type']}: {message['exception_message']}")
        return entry

    def log(self):
        return (self.base / "log.txt").read_text(encoding="utf-8")


class Graph:
    """Builds an API prompt. Widgets take their defaults; tensors and dicts go in through files."""

    def __init__(self, server):
        self.server, self.nodes = server, {}

    def add(self, kind, **inputs):
        (info,) = self.server.call(f"/object_info/{kind}").values()
        for name, (form, *options) in info["input"]["required"].items():
            if options and "default" in options[0]:
                inputs.setdefault(name, options[0]["default"])
            elif (
                choices := options[0]["options"] if form == "COMBO" else form * (type(form) is list)
            ):
                inputs.setdefault(name, choices[0])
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


@contextmanager
def serve(host, base):
    for folder in ("custom_nodes", "input", "models", "user"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    for name, target in ((NAME, PACK), ("probe", PACK / "tests" / "host" / "probe")):
        if not (link := base / "custom_nodes" / name).exists():
            link.symlink_to(target, target_is_directory=True)
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = [sys.executable, "main.py", "--listen", "127.0.0.1", "--port", str(port)]
    command += ["--base-directory", str(base), "--database-url", "sqlite:///:memory:"]
    command += ["--disable-api-nodes", *([] if torch.cuda.is_available() else ["--cpu"])]
    command += os.environ.get("COMFYUI_ARGS", "").split()
    with (base / "log.txt").open("wb") as log:
        process = subprocess.Popen(command, cwd=host, stdout=log, stderr=subprocess.STDOUT)
    server = Server(base, port, process.pid)
    try:
        deadline = time.monotonic() + 180
        while True:
            assert process.poll() is None and time.monotonic() < deadline, server.log()
            try:
                server.call("/system_stats")
                break
            except OSError:
                time.sleep(0.3)
        yield server
    finally:
        process.kill()
        process.wait()


@contextmanager
def front_end(server, chromium):
    """The server's page in headless Chromium, ready to script."""
    from playwright.sync_api import sync_playwright

    server.call("/api/settings", {"Comfy.TutorialCompleted": True})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1700, "height": 950})
        page.route(
            lambda url: url.startswith("http") and not url.startswith(server.url),
            lambda route: route.abort(),
        )
        page.goto(server.url)
        page.wait_for_function(
            "() => Boolean(window.app?.graph"
            " && window.LiteGraph?.registered_node_types.WarpHammerFuse)",
            timeout=120_000,
        )
        yield page
        browser.close()
