"""Times our renderer beside GEN3C's, in one run, on one photo and one orbit.

    python benchmarks/render_speed.py PHOTO DEPTH.npy --gen3c CHECKOUT [--comfyui CHECKOUT]

CHECKOUT is your own copy of nv-tlabs/GEN3C. Given ComfyUI, the Render Warp node is timed too.
"""

import argparse
import importlib
import sys
import types
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import trimesh
from harness import DEVICE, Table, hosted

from warphammer.files.pictures import read_photo
from warphammer.geometry.cameras import Size
from warphammer.geometry.lift import lift
from warphammer.geometry.mesh import Mesh
from warphammer.geometry.paths import camera_path, orbit
from warphammer.geometry.subject import find_subject
from warphammer.render.compose import flatten
from warphammer.render.warp import render_warp
from warphammer.tensors import resize


def gen3c(checkout, image, depth, path, device):
    """Their renderer with their single-image script's settings."""
    sys.path.append(str(checkout))
    sys.modules.setdefault("warp", types.ModuleType("warp"))  # only foreground masking needs it
    module = importlib.import_module("cosmos_predict1.diffusion.inference.cache_3d")
    intrinsics, poses = path.intrinsics.to(device), path.poses.inverse().to(device)
    cache = module.Cache3D_Buffer(
        frame_buffer_max=2,
        input_image=(image.permute(2, 0, 1)[None] / 127.5 - 1).to(device),
        input_depth=depth[None, None].to(device),
        input_w2c=poses[:1],
        input_intrinsics=intrinsics[:1],
        filter_points_threshold=0.05,
        device=device,
    )
    return lambda: cache.render_cache(poses[None], intrinsics[None])


def lumpy_ball(cache, faces):
    """A mesh at the pivot that fills about two thirds of the frame's height."""
    ball = trimesh.creation.uv_sphere(count=[round((faces / 4) ** 0.5)] * 2)
    unit = np.array(ball.vertices)
    pivot = find_subject(cache).pivot
    radius = 0.2 * pivot[2] * (1 + 0.1 * np.sin(9 * unit).prod(1, keepdims=True))
    vertices, colours = torch.tensor(pivot + unit * radius), torch.tensor(unit / 2 + 0.5)
    return Mesh(vertices.float(), torch.tensor(np.array(ball.faces)), colours.float())


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("depth", type=Path)
    parser.add_argument("--gen3c", type=Path, required=True)
    parser.add_argument("--comfyui", type=Path)
    parser.add_argument("--size", type=lambda text: Size(*map(int, text.split("x"))))
    parser.add_argument("--frames", type=int)
    parser.add_argument("--orbit", type=float, default=60)
    parser.add_argument("--faces", type=int, default=700_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--nvdiffrast", action="store_true")
    options = parser.parse_args()
    device = DEVICE
    size, frames = (Size(1280, 704), 121) if device.type == "cuda" else (Size(640, 384), 33)
    size, frames = options.size or size, options.frames or frames

    image = resize(read_photo(options.photo).image, size).contiguous()
    depth = resize(torch.from_numpy(np.load(options.depth))[..., None], size)[..., 0]
    scene = lift(image, depth)
    meshed = replace(scene, mesh=lumpy_ball(scene, options.faces))
    path = camera_path(scene, orbit(options.orbit), frames)
    there, meshed_there = scene.to(device), meshed.to(device)
    mesh = f"{len(meshed.mesh.faces):,} faces"
    cases = {
        "GEN3C, scene": gen3c(options.gen3c, image, depth, path, device),
        "scene": lambda: flatten(render_warp(there, path)),
        f"scene + {mesh}": lambda: flatten(render_warp(meshed_there, path)),
    }
    if options.nvdiffrast:
        cases[f"scene + {mesh}, nvdiffrast"] = lambda: flatten(
            render_warp(meshed_there, path, rasteriser="nvdiffrast")
        )
    if options.comfyui:
        node = hosted(options.comfyui)("nodes.render").RenderWarp
        cases["node, scene"] = lambda: node.execute(scene, path, 0, 0, "built-in")
        cases[f"node, scene + {mesh}"] = lambda: node.execute(meshed, path, 0, 0, "built-in")

    table = Table(f"{frames} x {size.width}x{size.height}", options.repeats)
    for label, work in cases.items():
        table.time(label, work)


if __name__ == "__main__":
    main()
