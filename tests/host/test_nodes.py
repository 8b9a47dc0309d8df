"""Each node, inside a real ComfyUI server."""

import re
import time

import numpy as np
import pytest
import torch
import trimesh
from comfy_server import NAME, PromptError
from scenes import iou

from warphammer.files.caches import load_cache
from warphammer.geometry.cameras import horizontal_fov

IDS = """LoadDepthModel DepthLift LoadSAM ObjectSegment InflateObject Fuse CameraPath RenderWarp
NeutralizeAux DraftVideo SaveCache LoadCache ConvertModel LoadHelios LoRALoader HeliosPrompt
PseudoHistoryPack HeliosSampler LoadGEN3C LoadGEN3CTokenizer GEN3CConditioning GEN3CSampler
WarpToWan LoadSAM3D SAM3DReconstruct FitMesh LoadVGGT VGGTAlign CamerasFromVideo FitCameras
ChainCameras ReverseCameras RetimeCameras LoadCameras SaveCameras SavePoints SaveColmap
TrainWarpLoRA LoadDINO ScoreOrbit"""
FOV = float(np.degrees(2 * np.arctan(120 / 230)))
HALF_ORBIT = {"move": "orbit", "move.angle": 180, "move.elevation": 0, "move.radius": 1}


def image(scene):
    return torch.tensor(scene.shoot().image)[None] / 255


def lifted(graph, scene):
    depth = torch.tensor(scene.shoot().depth)[None]
    return graph.DepthLift(image=image(scene), depth=depth, depth_kind="metric", fov=FOV)[0]


def fused(graph, scene):
    cache, mask = lifted(graph, scene), scene.mask()[None].float()
    return graph.Fuse(cache=cache, mask=mask, mesh=graph.InflateObject(cache=cache, mask=mask)[0])[
        0
    ]


def rendered(graph, cache, frames=3, **options):
    cameras = graph.CameraPath(cache=cache, frames=frames, **HALF_ORBIT)[0]
    return graph.RenderWarp(cache=cache, cameras=cameras, **options)


def saved(graph, cache):
    graph.SaveCache(cache=cache, name="scène 1")
    output = graph.server.run(graph.nodes)["outputs"][str(len(graph.nodes))]
    return graph.server.base / "output" / "warphammer" / output["files"][0]["filename"]


def test_the_pack_loads_with_all_its_nodes_described(server):
    ours = {k: v for k, v in server.call("/object_info").items() if k.startswith("WarpHammer")}
    assert set(ours) == {f"WarpHammer{name}" for name in IDS.split()}
    for name, node in ours.items():
        inputs = node["input"]["required"] | node["input"].get("optional", {})
        assert node["description"] and all(each[1].get("tooltip") for each in inputs.values()), name
        page = server.opener.open(f"{server.url}/extensions/{NAME}/docs/{name}.md").read().decode()
        assert node["description"] in page, name
        assert all(f"`{k}`" in page and v[1]["tooltip"] in page for k, v in inputs.items()), name
    assert re.search(rf"seconds: .*{NAME}", server.log())


def test_photo_to_warp_to_draft(graph, scene):
    warp, images, mask = rendered(graph, fused(graph, scene))
    neutral = graph.NeutralizeAux(warp=warp)
    images, mask, grey, soft, draft = graph.values(
        images, mask, *neutral[1:], graph.DraftVideo(warp=warp)[1]
    )
    assert images.shape == draft.shape == (3, 160, 240, 3)
    for first in (images[0], grey[0], draft[0]):
        torch.testing.assert_close(first, image(scene)[0])
    behind = scene.shoot(scene.orbit(180)).mask
    assert iou(images[2, ..., 0] > 0.65, behind) > 0.85
    assert iou((soft[2] > 0) & (soft[2] < 1), behind) > 0.8
    assert mask.unique().tolist() == [0, 1]
    assert images[mask == 0].max() == 0 < draft.min()


@pytest.mark.parametrize(
    ("model", "clip"),
    [
        ("Helios", [640, 384, 33, 16]),
        ("GEN3C", [1280, 704, 121, 24]),
        ("Wan 480p", [832, 480, 81, 16]),
    ],
)
def test_the_video_model_sets_the_clip(graph, scene, model, clip):
    outputs = graph.CameraPath(cache=lifted(graph, scene), video_model=model, **HALF_ORBIT)
    assert graph.values(*outputs[1:]) == clip


def test_every_move_runs_with_its_defaults_at_another_size(server, graph, scene):
    (info,) = server.call("/object_info/WarpHammerCameraPath").values()
    cache, clips = lifted(graph, scene), []
    for move in info["input"]["required"]["move"][1]["options"][:-1]:  # less the keyframes
        settings = {f"move.{k}": v[1]["default"] for k, v in move["inputs"]["required"].items()}
        cameras = graph.CameraPath(cache=cache, frames=3, move=move["key"], **settings)[0]
        clips.append(graph.RenderWarp(cache=cache, cameras=cameras, width=50, height=70)[1])
    clips = torch.stack(graph.values(*clips))
    assert clips.shape == (7, 3, 70, 50, 3)
    assert len(clips[:, 0].unique(dim=0)) == 1
    assert len(clips[:, 1].unique(dim=0)) == 7


@pytest.mark.parametrize("source", ["moge", "da3 mono", "da3 multiview", "picture"])
def test_depth_from_other_nodes(graph, scene, source):
    depth = torch.tensor(scene.shoot().depth)[None]
    sky = torch.zeros_like(depth, dtype=torch.bool)
    sky[:, :10] = True
    lens = torch.tensor(scene.k).float()
    inverse = (1 / depth - 1 / depth.max()) * ~sky
    payloads = {
        "moge": {
            "depth": depth.masked_fill(sky, torch.inf),
            "mask": ~sky,
            "intrinsics": (lens / torch.tensor([[240], [160], [1]]))[None],
        },
        "da3 mono": {"depth": depth, "mode": "mono", "sky": sky.float()},
        "da3 multiview": {
            "depth": depth,
            "mode": "multiview",
            "intrinsics": (lens * torch.tensor([[2.1], [2.1], [1]]))[None, None],
        },
        "picture": (inverse / inverse.max())[..., None].repeat(1, 1, 1, 3),
    }
    span = float(depth.max() / depth.min())
    cache = graph.DepthLift(image=image(scene), depth=payloads[source], depth_range=span)[0]
    photo = load_cache(saved(graph, cache)).photo
    fov = FOV if source in ("moge", "da3 multiview") else 55
    assert horizontal_fov(photo.intrinsics, photo.size) == pytest.approx(fov, abs=1e-3)
    assert source == "da3 multiview" or photo.depth[:10].isinf().all()
    unit = depth.min() if source == "picture" else 1
    assert torch.isclose(photo.depth[20:] * unit, depth[0, 20:], rtol=1e-3).float().mean() > 0.99


def test_core_saves_the_mesh_upright_and_in_place(server, graph, scene):
    mesh = graph.InflateObject(cache=lifted(graph, scene), mask=scene.mask()[None].float())[0]
    graph.add("SaveGLB", mesh=mesh, filename_prefix="ball")
    server.run(graph.nodes)
    ball = trimesh.load_mesh(next((server.base / "output").glob("ball*.glb")), process=False)
    assert ball.is_volume
    np.testing.assert_allclose(ball.center_mass, [0, 0, -2.2], atol=0.05)


@pytest.mark.parametrize("paint", ["vertex_colors", "texture"])
def test_a_padded_core_mesh_with_colours_or_a_texture(graph, scene, paint):
    ball = scene.mesh()
    count = len(ball.vertices)
    mesh = {
        "vertices": torch.cat([ball.vertices * torch.tensor([1, -1, -1]), torch.zeros(9, 3)])[None],
        "faces": torch.cat([ball.faces, ball.faces[:9] + 9999])[None],
        "vertex_counts": torch.tensor([count]),
        "face_counts": torch.tensor([len(ball.faces)]),
    }
    if paint == "texture":
        mesh |= {"uvs": torch.rand(1, count + 9, 2), "texture": torch.full((1, 4, 4, 3), 0.5)}
    else:
        mesh["vertex_colors"] = torch.full((1, count + 9, 4), 0.214)  # 0.5 in sRGB
    (images,) = graph.values(
        rendered(graph, graph.Fuse(cache=lifted(graph, scene), mesh=mesh)[0])[1]
    )
    assert images[2, 80, 120].tolist() == pytest.approx([0.5] * 3, abs=0.005)


def test_a_saved_cache_renders_the_same_and_is_never_overwritten(graph, scene):
    cache = fused(graph, scene)
    first = saved(graph, cache)
    loaded = graph.LoadCache(file=f"output/warphammer/{first.name}")[0]
    before, after = graph.values(rendered(graph, cache)[1], rendered(graph, loaded)[1])
    assert torch.equal(before, after)
    graph.nodes.clear()
    assert saved(graph, lifted(graph, scene)) != first
    assert load_cache(first).mesh is not None


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (
            lambda g, s: g.DepthLift(image=image(s).repeat(2, 1, 1, 1), depth=torch.ones(1, 8, 8)),
            "batch of 2",
        ),
        (lambda g, s: g.Fuse(cache=lifted(g, s), mask=torch.zeros(1, 64, 64)), "mask is empty"),
        (lambda g, s: rendered(g, lifted(g, s), 9000, width=8000, height=8000), "GB of memory"),
        (lambda g, s: g.LoadCache(file="../user/x.safetensors"), "not in"),
        (lambda g, s: g.LoadDepthModel(model_name="someone/else"), "not in"),
        (lambda g, s: g.SaveCache(cache=lifted(g, s), name="../x") or [None], "letters"),
    ],
)
def test_bad_input_is_named(graph, scene, build, cause):
    link = build(graph, scene)[0]
    with pytest.raises(PromptError, match=cause):
        graph.values(*([link] if link else []))


def test_a_render_can_be_cancelled_and_the_next_one_runs(server, graph, scene):
    graph.add("ProbeOut", value=rendered(graph, fused(graph, scene), 4000)[2], name="never")
    prompt = server.queue(graph.nodes)
    while not server.call(f"/history/{prompt}"):
        time.sleep(0.7)
        server.call("/interrupt", {})
    assert server.wait(prompt)["status"]["messages"][-1][0] == "execution_interrupted"
    graph.nodes.clear()
    assert len(graph.values(rendered(graph, fused(graph, scene))[2])[0]) == 3
