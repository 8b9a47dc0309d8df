"""One server through many mixed prompts, some of which go wrong."""

import psutil
import pytest
import torch
from comfy_server import Graph, PromptError
from scenes import Scene, Size
from surveys import filmed

SCENE = Scene(size=Size(128, 64), focal=100)
PHOTO, TEXT = filmed(SCENE, SCENE.orbit(0)), {"list": [[torch.ones(1, 8, 4096), {}]]}


def warped(graph, angle, mask=None, frames=9):
    (cache,) = graph.DepthLift(image=PHOTO.frames, depth=PHOTO.survey.depth, depth_kind="metric")
    mask = SCENE.mask()[None].float() if mask is None else mask
    (cache,) = graph.Fuse(
        cache=cache, mask=mask, mesh=graph.InflateObject(cache=cache, mask=mask)[0]
    )
    move = {"move": "orbit", "move.angle": angle, "move.elevation": 0, "move.radius": 1}
    return graph.RenderWarp(
        cache=cache, cameras=graph.CameraPath(cache=cache, frames=frames, **move)[0]
    )[0]


def draft(graph, number, **options):
    return graph.DraftVideo(warp=warped(graph, 10 * number, **options))[1]


def helios(graph, number, fault=False, **options):
    (model,) = graph.LoadHelios(model_name="Helios-Distilled")
    return graph.HeliosSampler(
        helios=graph.add("ProbeFault", helios=model)[0] if fault else model,
        prompt=TEXT,
        vae=graph.add("VAELoader", vae_name="wan_2.1_vae.safetensors")[0],
        image=PHOTO.frames[:, :, 32:96],
        **{"seed": number, "steps": 1, "double_first": False, "frames": 1} | options,
    )[0]


def gen3c(graph, number):
    (vae,) = graph.LoadGEN3CTokenizer()
    inputs = graph.GEN3CConditioning(warp=warped(graph, number), vae=vae)
    named = dict(zip(("positive", "negative", "latent_image"), inputs, strict=True))
    (latent,) = graph.add(
        "KSampler", model=graph.LoadGEN3C(model_name="model.pt")[0], steps=1, **named
    )
    return graph.add("VAEDecode", samples=latent, vae=vae)[0]


def cancel(server, number):
    graph = Graph(server)
    graph.add("ProbeShape", value=helios(graph, number, frames=3000))
    prompt = server.queue(graph.nodes)
    while not server.call(f"/history/{prompt}"):
        server.call("/interrupt", {})
    assert server.wait(prompt)["status"]["messages"][-1][0] == "execution_interrupted"


def held(server):
    """Bytes of host and of device memory."""
    device = server.call("/system_stats")["devices"][0]
    on_device = device["torch_vram_total"] * (device["type"] != "cpu")
    return torch.tensor([psutil.Process(server.pid).memory_info().rss, on_device])


def test_good_prompts_succeed_after_bad_ones_and_memory_levels_off(server):
    memory = []
    for number in range(1, 6):
        cancel(server, number)
        for good, bad, cause in (
            (draft, {"mask": torch.zeros(1, 64, 64)}, "mask is empty"),
            (helios, {"fault": True}, "OutOfMemory"),
            (gen3c, None, None),
        ):
            if bad:
                with pytest.raises(PromptError, match=cause):
                    (graph := Graph(server)).values(good(graph, number, **bad))
            (images,) = (graph := Graph(server)).values(good(graph, number))
            assert images.isfinite().all() and images.std() > 0
        memory.append(held(server))
    assert (memory[-1] - memory[1]).max() < 50e6, memory
