"""What random weights cannot show. WARPHAMMER_MODELS names a models folder with the real files.

The limits are meant to tell a working model from a broken one, and have never met real weights.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from comfy_server import Graph, serve
from host_path import find_host
from scenes import Scene, Size, iou
from surveys import filmed

from warphammer.files.caches import load_cache
from warphammer.render.warp import render_warp

MODELS = os.environ.get("WARPHAMMER_MODELS")
pytestmark = pytest.mark.skipif(not MODELS, reason="set WARPHAMMER_MODELS to test real weights")
ORBIT = {"move": "orbit", "move.angle": 15, "move.elevation": 0, "move.radius": 1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    base = tmp_path_factory.mktemp("real")
    (base / "models").symlink_to(Path(MODELS).resolve(), target_is_directory=True)
    with serve(find_host(), base) as running:
        running.patience = 3 * 3600
        yield running


def found(server, kind, widget, pattern):
    """The loader's choices that match. With none, the test is skipped."""
    (info,) = server.call(f"/object_info/{kind}").values()
    form, *more = info["input"]["required"][widget]
    choices = more[0]["options"] if form == "COMBO" else form
    return [each for each in choices if re.search(pattern, each, re.I)] or pytest.skip(
        f"{kind} offers nothing like '{pattern}'"
    )


def coffee(graph):
    image = graph.add("LoadImage", image="warphammer_coffee.png")[0]
    return image, graph.DepthLift(image=image, depth=graph.LoadDepthModel()[0])[0]


def warped(graph, model):
    cache = coffee(graph)[1]
    cameras = graph.CameraPath(cache=cache, video_model=model, **ORBIT)[0]
    return graph.RenderWarp(cache=cache, cameras=cameras)[0]


def score(graph, name, **inputs):
    (report,) = graph.values(graph.ScoreOrbit(**inputs)[1])
    return float(re.search(rf"{name}: (\S+)", report)[1])


def test_sam3ds_mesh_covers_the_mask(server):
    for folder in found(server, "WarpHammerLoadSAM3D", "folder", ""):
        image, cache = coffee(graph := Graph(server))
        (mask,) = graph.ObjectSegment(image=image, sam=graph.LoadSAM()[0])
        (mesh,) = graph.SAM3DReconstruct(
            sam3d=graph.LoadSAM3D(folder=folder)[0], cache=cache, mask=mask
        )
        graph.SaveCache(cache=graph.Fuse(cache=cache, mask=mask, mesh=mesh)[0])
        (file,) = server.run(graph.nodes)["outputs"][str(len(graph.nodes))]["files"]
        cache = load_cache(server.base / "output" / file["subfolder"] / file["filename"])
        drawn = render_warp(cache, cache.photo.grid_camera()).prior.depth[0] > 0
        assert iou(drawn, cache.photo.mask) > 0.7, folder


def test_vggt_recovers_a_known_angle(server):
    scene = Scene("box", size=Size(640, 480), focal=600)
    frames = filmed(scene, scene.orbit(*np.linspace(0, 40, 5))).frames
    for name in found(server, "WarpHammerLoadVGGT", "model_name", r"vggt|^model\."):
        graph = Graph(server)
        (cache,) = graph.DepthLift(
            image=frames[:1], depth=torch.ones(1, 48, 64), depth_kind="metric"
        )
        move = graph.CamerasFromVideo(images=frames, geometry=graph.LoadVGGT(model_name=name)[0])[0]
        graph.SaveCameras(cameras=graph.FitCameras(move=move, cache=cache)[0])
        (file,) = server.run(graph.nodes)["outputs"][str(len(graph.nodes))]["files"]
        poses = np.load(server.base / "output" / file["subfolder"] / file["filename"])
        turn = poses["camera_poses"][-1, :3, :3] @ scene.orbit(40).poses[0, :3, :3].numpy().T
        assert (np.trace(turn) - 1) / 2 > np.cos(np.radians(5)), name


def test_helios_agrees_with_its_warp(server):
    lora = found(server, "WarpHammerLoRALoader", "lora_name", r"visible_lora_state_step\d+\.")[0]
    encoder = found(server, "CLIPLoader", "clip_name", "umt5")[0]
    vae = found(server, "VAELoader", "vae_name", r"wan.?2.1")[0]
    for name in found(server, "WarpHammerLoadHelios", "model_name", "helios"):
        warp = warped(graph := Graph(server), "Helios")
        clip = graph.add("CLIPLoader", clip_name=encoder, type="wan")[0]
        images = graph.HeliosSampler(
            helios=graph.LoRALoader(helios=graph.LoadHelios(model_name=name)[0], lora_name=lora)[0],
            prompt=graph.HeliosPrompt(clip=clip, text="A cup of coffee on a wooden table.")[0],
            vae=graph.add("VAELoader", vae_name=vae)[0],
            history=graph.PseudoHistoryPack(warp=warp)[0],
        )[0]
        assert score(graph, "PSNR warp", images=images, requested=warp) > 16, name


def test_gen3c_agrees_with_its_warp(server):
    tokenizer = found(server, "WarpHammerLoadGEN3CTokenizer", "folder", "")[0]
    for name in found(server, "WarpHammerLoadGEN3C", "model_name", r"gen3c|^model\.pt"):
        warp = warped(graph := Graph(server), "GEN3C")
        images = graph.GEN3CSampler(
            model=graph.LoadGEN3C(model_name=name)[0],
            vae=graph.LoadGEN3CTokenizer(folder=tokenizer)[0],
            warp=warp,
        )[0]
        assert score(graph, "PSNR warp", images=images, requested=warp) > 16, name
