"""Times SAM3D Reconstruct on random weights, and the authors' first flow stage beside ours.

    python benchmarks/sam3d_speed.py --comfyui CHECKOUT --sam3d CHECKOUT

Random weights make no object. So every network runs, but its occupancy, surface and pose are
replaced by those of a lumpy ball that has a real object's counts of voxels and faces.
"""

import importlib
import os
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from harness import DEVICE, PACK, Table, arguments, clock, hosted, random_tensor
from safetensors.torch import save_file

sys.path.append(str(PACK / "tests"))
import tiny_geometry
from scenes import BALL, Scene, Size

RADIUS = 0.47
PASSES = 25, 19  # of stage 1: with the condition, and without


def distance(places):
    return places.norm(dim=-1) - RADIUS - 0.012 * (42 * places).sin().prod(-1)


def write(folder, sizes):
    towers = {}  # the real files hold one frozen DINOv2 four times
    for name, shapes in tiny_geometry.sam3d_shapes(**sizes).items():
        state = {key: random_tensor(key, shape, torch.float16) for key, shape in shapes.items()}
        for key in (key for key in state if "module_list" in key and ".backbone." in key):
            state[key] = towers.setdefault(key.split(".backbone.")[1], state[key])
        save_file(
            {k: v.to("cpu", copy=True) for k, v in state.items()}, folder / f"{name}.safetensors"
        )


def as_a_ball(pack, scene):
    pipeline = pack("warphammer.models.sam3d.pipeline")
    shell, extract = pipeline.shell, pipeline.extract
    grid = torch.stack(torch.meshgrid(*[torch.arange(64.0)] * 3, indexing="ij"), 3).to(DEVICE)
    pose = pipeline.Similarity(BALL / RADIUS, np.eye(3), scene.centre)

    def surface(values, cubes):
        for k, corner in enumerate(pack("warphammer.models.sam3d.surface").CORNERS):
            places = cubes.places + cubes.places.new_tensor(corner)
            values[:, k] = distance(places / cubes.side - 0.5) + 1 / cubes.side
        mesh = extract(values, cubes)
        print(f"  {len(cubes) // 64:,} voxels, {len(mesh.faces):,} faces")
        return mesh

    return mock.patch.multiple(
        pipeline,
        shell=lambda logits: shell(0.014 - distance((grid + 0.5) / 64 - 0.5)),
        extract=surface,
        decode_pose=lambda *_: pose,
    )


def their_flow(checkout, sizes, latents):
    """One stage-1 sampling's passes through their network."""
    os.environ |= {"LIDRA_SKIP_INIT": "1", "ATTN_BACKEND": "sdpa"}
    sys.path.append(str(checkout))
    root = "sam3d_objects.model.backbone.tdfy_dit"
    for name in ("loguru", "omegaconf", "sam3d_objects.data.utils", f"{root}.modules.sparse"):
        sys.modules[name] = mock.MagicMock()  # logging, configuration and spconv
    sys.modules["sam3d_objects.data.utils"].tree_reduce_unique = lambda *_: torch.float32
    sys.modules[f"{root}.modules.utils"] = mock.MagicMock()
    sys.modules[f"{root}.models"] = models = types.ModuleType("models")
    models.__path__ = [str(checkout.joinpath(*root.split("."), "models"))]
    flow, latent = (
        importlib.import_module(f"{root}.models.{name}")
        for name in ("mot_sparse_structure_flow", "mm_latent")
    )
    width, poses = sizes["width"], list(latents)[1:]
    with torch.device(DEVICE):
        maps = {
            name: latent.Latent(channels, width, latent.RandomPositionEmbedder(width, tokens))
            for name, (tokens, channels) in latents.items()
        }
        network = flow.SparseStructureFlowTdfyWrapper(
            *(maps, {poses[0]: poses}, 8, width, width, 8, sizes["depth"]),
            qk_rms_norm=True,
            is_shortcut_model=True,
        )
        state = {name: torch.randn(1, *shape) for name, shape in latents.items()}
        time, tokens = torch.zeros(1), torch.randn(1, 7528, width)

    @torch.autocast(DEVICE.type, torch.float16, enabled=DEVICE.type == "cuda")
    def sample(passes):
        for _ in range(passes):
            network(state, time, tokens, d=time)

    return sample, tokens[0]


@torch.no_grad()
def main():
    options = arguments(__doc__, "sam3d")
    pack, steps = hosted(options.comfyui), 1 if options.tiny else PASSES[0]
    sizes = tiny_geometry.TINY_SAM if options.tiny else tiny_geometry.REAL_SAM
    nodes, scene = pack("nodes.meshes"), Scene(size=Size(1280, 704), focal=1200)
    shot = scene.shoot()
    cache = pack("warphammer.geometry.lift").lift(
        *map(torch.tensor, (shot.image, shot.depth, scene.k))
    )
    given, table = (
        (cache, torch.tensor(shot.mask).float(), 0, steps),
        Table("SAM 3D", options.repeats),
    )
    with tempfile.TemporaryDirectory() as scratch, as_a_ball(pack, scene):
        write(Path(scratch), sizes)
        with mock.patch.object(nodes.folders, "sam3d", lambda: {"": Path(scratch)}):
            model = table.time("Load SAM3D", lambda: nodes.LoadSAM3D.execute("")[0], 0)
        table.time("SAM3D Reconstruct", lambda: nodes.SAM3DReconstruct.execute(model, *given))
        marks = [("inputs", clock())]
        phases = nodes.pipeline.Pipeline(
            model.model, lambda phase: marks.append((type(phase).__name__, clock()))
        )
        nodes.reconstruct(*given[:2], phases, 0, steps)
        seconds = np.diff([*(mark for _, mark in marks), clock()])
        print(*(f"  {name} {took:.2f} s" for (name, _), took in zip(marks, seconds, strict=True)))

        latents = pack("warphammer.models.sam3d.structure").LATENTS
        theirs, tokens = their_flow(options.sam3d, sizes, latents)
        table, flow = Table("stage 1's flow", options.repeats), model.model.structure_flow
        table.time("the authors'", lambda: theirs(2 if options.tiny else sum(PASSES)))
        with pack("warphammer.models.vit").mixed_precision(flow):
            noise = flow.noise(torch.Generator())
            table.time("ours", lambda: flow.sample(noise, [tokens], steps, int))


if __name__ == "__main__":
    main()
