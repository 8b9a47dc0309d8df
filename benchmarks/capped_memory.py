"""Runs the video models at full size in a real ComfyUI server, with the card's memory capped.

    python benchmarks/capped_memory.py SCRATCH --comfyui CHECKOUT

A second process holds the surplus, since the host reads the card's own free memory. SCRATCH gets
30 GB of random checkpoints. Host memory is the fall in what the system has available.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import torch
from harness import PACK, machine, random_tensor
from helios_speed import pan, write_lora
from safetensors.torch import save_file

from warphammer.kernels.fp8 import quantise
from warphammer.models.gen3c import weights as gen3c
from warphammer.models.helios.network import Helios, Shape
from warphammer.models.layers import slots

sys.path.append(str(PACK / "tests"))
import tiny_models
from comfy_server import Graph, serve
from scenes import Scene, Size
from surveys import as_da3, filmed

TRIGGERED = "warphammer_triggered"
BALLAST = """
import cuda.bindings.driver as driver, sys
driver.cuInit(0)
device = driver.cuDeviceGet(0)[1]
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(device)[1])
for line in sys.stdin:
    status, _ = driver.cuMemAlloc(int(line))
    print(status, flush=True)
"""


def write(path, network, narrow):
    state = {}
    for key, layer, part in slots(network):
        value = random_tensor(key, getattr(layer, part).shape, torch.bfloat16)
        if narrow and (layer.role, part) == ("bulk", "weight"):
            value, scale = quantise(value)
            state[f"{key}_scale"] = torch.tensor(scale)
        state[key] = value.cpu()
    save_file(state, path)


def prepare(models, tiny):
    for folder in ("diffusion_models", "loras", "vae"):
        (models / folder).mkdir(parents=True)
    shape, cosmos = (Shape(2, 256, 96), gen3c.Shape(2, 256)) if tiny else (Shape(), gen3c.Shape())
    write(models / "diffusion_models/helios.safetensors", Helios(shape), True)
    write(models / "diffusion_models/gen3c.safetensors", gen3c.skeleton(cosmos), False)
    write_lora(models / "loras/lora.safetensors", shape)
    save_file(tiny_models.vae_weights(8 if tiny else 96), models / "vae/wan.safetensors")
    tiny_models.write_tokenizer(models / "vae/cosmos")


@contextmanager
def capped(gigabytes):
    """Leaves that much for the server, its CUDA context included."""
    if not torch.cuda.is_available():
        yield
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", BALLAST], **pipes) as holder:

        def hold(size):
            print(size, file=holder.stdin, flush=True)
            holder.stdout.readline()

        torch.cuda.empty_cache()
        hold(1)
        hold(torch.cuda.mem_get_info()[0] - gigabytes * 2**30)
        assert torch.cuda.mem_get_info()[0] <= gigabytes * 2**30
        yield


def helios(graph, precision, tiny):
    images, masks = pan(*((128, 64) if tiny else (640, 384)))
    (model,) = graph.LoadHelios(model_name="helios.safetensors", precision=precision)
    text = torch.randn(1, 512, 4096)
    graph.HeliosSampler(
        helios=graph.LoRALoader(helios=model)[0],
        prompt={"list": [[text, {TRIGGERED: text}]]},
        vae=graph.add("VAELoader", vae_name="wan.safetensors")[0],
        history=graph.PseudoHistoryPack(warp=images, mask=masks)[0],
    )


def cosmos(graph, precision, tiny):
    """Three VAE encodes, one step of two network calls, and the decode."""
    image, depth = pan(640, 384)[0][:1], torch.ones(1, 384, 640)
    (cache,) = graph.DepthLift(image=image, depth=depth, depth_kind="metric")
    move = {"move": "truck", "move.distance": 0.3, "move.follow": True}
    cameras = graph.CameraPath(cache=cache, video_model="GEN3C", **move)[0]
    warp = graph.RenderWarp(cache=cache, cameras=cameras, width=32 * tiny, height=32 * tiny)[0]
    (vae,), text = graph.LoadGEN3CTokenizer(), {"list": [[torch.randn(1, 512, 1024), {}]]}
    positive, negative, latent = graph.GEN3CConditioning(warp=warp, vae=vae, positive=text)
    (model,) = graph.LoadGEN3C(model_name="gen3c.safetensors", precision=precision)
    given = {"positive": positive, "negative": negative, "latent_image": latent}
    (latent,) = graph.add("KSampler", model=model, steps=1, cfg=2, **given)
    graph.add("VAEDecode", samples=latent, vae=vae)


def training(graph, precision, tiny):
    """Three steps."""
    size = Size(128, 64) if tiny else Size(640, 384)
    scene, text = Scene(size=size, focal=0.9 * size.width), torch.randn(1, 512, 4096)
    footage = filmed(scene, scene.orbit(*np.linspace(0, 16, 33)))
    clip = graph.CamerasFromVideo(images=footage.frames, geometry=as_da3(footage.survey))[1]
    graph.TrainWarpLoRA(
        helios=graph.LoadHelios(model_name="helios.safetensors", precision=precision)[0],
        vae=graph.add("VAELoader", vae_name="wan.safetensors")[0],
        steps=3,
        name=f"trained {time.time_ns()}",
        **{"clips.clip0": clip, "prompts.prompt0": {"list": [[text, {TRIGGERED: text}]]}},
    )


def run(server, graph, before):
    start, lowest, prompt = time.perf_counter(), before, server.queue(graph.nodes)
    while not (history := server.call(f"/history/{prompt}")):
        lowest = min(lowest, psutil.virtual_memory().available)
        time.sleep(0.1)
    kind, message = history[prompt]["status"]["messages"][-1]
    outcome = "" if kind == "execution_success" else message
    return f"{time.perf_counter() - start:.1f} s, host {(before - lowest) / 1e9:.1f} GB {outcome}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("cases", nargs="*", help="such as helios,16,dynamic,fp8_matmul")
    parser.add_argument("--comfyui", type=Path, required=True)
    parser.add_argument("--tiny", action="store_true", help="a rehearsal that fits a CPU")
    options = parser.parse_intermixed_args()
    if not (options.scratch / "models").exists():
        prepare(options.scratch / "models", options.tiny)
    arguments = os.environ.get("COMFYUI_ARGS", "")
    print(machine())
    for case in options.cases:
        name, gigabytes, patcher, precision = case.split(",")
        os.environ["COMFYUI_ARGS"] = arguments + " --disable-dynamic-vram" * (patcher == "classic")
        before = psutil.virtual_memory().available
        with capped(int(gigabytes)), serve(options.comfyui, options.scratch) as server:
            graph = Graph(server)
            {"helios": helios, "gen3c": cosmos, "training": training}[name](
                graph, precision.replace("_", " "), options.tiny
            )
            last = list(graph.nodes)[-1]
            graph.add("ProbeShape", value=[last, 0])
            print(f"{case}: from disk {run(server, graph, before)}", flush=True)
            if name == "helios":
                graph.nodes[last]["inputs"]["seed"] = 1
                print(f"  again {run(server, graph, before)}", flush=True)
            marks = ("DynamicVRAM", "loaded partially", "Ran out of memory", "Triton")
            lines = {line for line in server.log().splitlines() if any(m in line for m in marks)}
            print(*(f"  {line[:150]}" for line in sorted(lines)[:5]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
