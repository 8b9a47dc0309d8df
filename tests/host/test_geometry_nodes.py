"""Fit Mesh, second views, camera files, training and scoring, inside a real ComfyUI server."""

from dataclasses import replace

import numpy as np
import pytest
import tiny_helios
import tiny_models as tiny
import torch
import trimesh
from comfy_server import PromptError
from scenes import Scene, iou
from surveys import as_da3, filmed

from warphammer.geometry.cameras import Size
from warphammer.models.helios.lora import Mounted, branches, load_lora
from warphammer.tensors import CPU
from warphammer.training.examples import Examples
from warphammer.training.loss import flow_loss
from warphammer.training.windows import Clip

BOX = Scene("box")
FOV = float(np.degrees(2 * np.arctan(120 / 230)))


def lifted(graph):
    photo = filmed(BOX, BOX.orbit(0))
    return graph.DepthLift(
        image=photo.frames, depth=photo.survey.depth, depth_kind="metric", fov=FOV
    )[0]


def from_behind(graph, cache):
    """Whether the warp shows the box at 150 degrees where it is."""
    move = {"move": "orbit", "move.angle": 150, "move.elevation": 0, "move.radius": 1}
    cameras = graph.CameraPath(cache=cache, frames=2, **move)[0]
    (mask,) = graph.values(
        graph.NeutralizeAux(warp=graph.RenderWarp(cache=cache, cameras=cameras)[0], layout="fused")[
            2
        ]
    )
    return iou((mask[1] > 0) & (mask[1] < 1), BOX.shoot(BOX.orbit(150)).mask)


def test_fit_mesh_poses_a_file_from_cores_loader(graph, server):
    (folder := server.base / "input" / "3d").mkdir(exist_ok=True)
    trimesh.creation.box([6, 7, 3.6]).export(folder / "box.obj")
    file = graph.add("Load3DAdvanced", model_file="3d/box.obj", viewport_state="")[0]
    cache, mask = lifted(graph), BOX.mask()[None].float()
    mesh = graph.FitMesh(cache=cache, mask=mask, mesh=file)[0]
    assert from_behind(graph, graph.Fuse(cache=cache, mask=mask, mesh=mesh)[0]) > 0.9


def test_a_transparent_second_photo_aligns_through_cores_geometry(graph):
    path = BOX.orbit(0, 150)
    both, outline = filmed(BOX, path), torch.tensor(BOX.shoot(path, 1).mask).float()
    cutout = torch.cat([both.frames[1], outline[..., None]], 2)[None]
    given = {"mask": BOX.mask()[None].float(), "geometry": as_da3(both.survey)}
    for other in ({"images": cutout}, {"images": cutout[..., :3], "masks": 1 - outline[None]}):
        assert from_behind(graph, graph.VGGTAlign(cache=lifted(graph), **given, **other)[0]) > 0.85
    with pytest.raises(PromptError, match="mask is empty"):
        empty = {"images": cutout[..., :3], "masks": torch.zeros(1, 64, 64)}
        graph.values(graph.VGGTAlign(cache=lifted(graph), **given, **empty)[2])


def test_a_clips_move_is_copied_edited_saved_loaded_and_scored(graph, server):
    film = filmed(BOX, BOX.orbit(0, 10, 20))
    move = graph.CamerasFromVideo(images=film.frames, geometry=as_da3(film.survey))[0]
    cache = lifted(graph)
    there = graph.FitCameras(move=move, cache=cache)[0]
    back = graph.ChainCameras(first=there, second=graph.ReverseCameras(cameras=there)[0])[0]
    graph.SaveCameras(cameras=graph.RetimeCameras(cameras=back, frames=3)[0], name="trip")
    graph.SavePoints(cache=cache, name="trip points")
    graph.SaveColmap(images=film.frames, cameras=there, cache=cache, name="trip set")
    server.run(graph.nodes)
    assert len(list((server.base / "output" / "warphammer").glob("trip*"))) == 3

    graph.nodes.clear()
    cache, film = lifted(graph), filmed(BOX, BOX.orbit(0, 50, 0))
    loaded = graph.LoadCameras(file="output/warphammer/trip_00001_.npz")[0]
    warp = graph.RenderWarp(cache=cache, cameras=graph.FitCameras(move=loaded, cache=cache)[0])[0]
    move = graph.CamerasFromVideo(images=film.frames, geometry=as_da3(film.survey))[0]
    (report,) = graph.values(graph.ScoreOrbit(images=film.frames, requested=warp, move=move)[1])
    assert "RotErr: 10 degrees" in report and "PSNR warp" in report  # 30 off in one frame of 3


def test_score_orbit_with_true_frames_gives_orberr(graph):
    film = filmed(BOX, BOX.orbit(0, 10))
    move = graph.CamerasFromVideo(images=film.frames, geometry=as_da3(film.survey))[0]
    report = graph.ScoreOrbit(
        images=film.frames,
        requested=graph.FitCameras(move=move, cache=lifted(graph), frames=2)[0],
        move=move,
        true_images=film.frames,
        true_masks=torch.tensor(np.array([BOX.shoot(BOX.orbit(a)).mask for a in (0, 10)])).float(),
        sam=graph.LoadSAM()[0],
        dino=graph.LoadDINO()[0],
    )[1]
    assert float(graph.values(report)[0].split()[1]) < 0.02


def test_cores_3d_camera_is_where_the_move_ends(graph, server):
    places = {"position": {"x": 1, "y": 0.5, "z": 0}, "target": {"x": 0, "y": 0, "z": -2}}
    graph.SaveCameras(cameras=graph.FitCameras(move=places, cache=lifted(graph))[0], name="viewer")
    server.run(graph.nodes)
    last = np.load(next(server.base.glob("output/warphammer/viewer*")))["camera_poses"][-1]
    assert last[:3, 3] == pytest.approx([1, -0.5, 0], abs=1e-5)
    assert last[:3, 2] == pytest.approx(np.array([-1, 0.5, 2]) / 5.25**0.5, abs=1e-5)


def test_training_lowers_held_out_loss_resumes_and_overwrites_nothing(graph, server, tmp_path):
    scene, text = Scene(size=Size(64, 64), focal=60), tiny.prompt("triggered")
    film, loras = filmed(scene, scene.orbit(*np.linspace(0, 20, 33))), server.base / "models/loras"

    def training(name):
        graph.nodes.clear()
        clip = graph.CamerasFromVideo(images=film.frames, geometry=as_da3(film.survey))[1]
        prompt = {"list": [[text[None], {"warphammer_triggered": text[None]}]]}
        graph.TrainWarpLoRA(
            helios=graph.LoadHelios(model_name="Helios-Distilled")[0],
            vae=graph.add("VAELoader", vae_name="wan_2.1_vae.safetensors")[0],
            **{"clips.clip0": clip, "prompts.prompt0": prompt},
            **{"name": name, "steps": 160, "rank": 4, "learning_rate": 0.003},
        )
        return graph.nodes

    server.run(training("whole"))
    prompt, waiting = server.queue(training("resumed")), server.base / "output/warphammer/training"
    while not list(waiting.glob("*.safetensors")):
        assert not server.call(f"/history/{prompt}")
    server.call("/interrupt", {})
    assert server.wait(prompt)["status"]["messages"][-1][0] == "execution_interrupted"
    server.run(training("resumed"))
    content = (loras / "whole.safetensors").read_bytes()
    assert (loras / "resumed.safetensors").read_bytes() == content
    with pytest.raises(PromptError, match="never overwritten"):
        server.run(training("whole"))

    parts = tiny_helios.build(tiny_helios.write(tmp_path))
    other = Clip(filmed(scene, scene.orbit(*np.linspace(5, 30, 33))))
    example = Examples(parts.codec, CPU)(other, other.openings(1)[0])
    trained, losses = Mounted(load_lora(loras / "whole.safetensors", parts.network)), []
    for mounted in ([], [trained]):
        run = replace(parts.run, branches=branches(parts.network, mounted))
        given = parts.network, run, parts.schedule, example, parts.network.read(run, text)
        losses.append(sum(flow_loss(*given, torch.manual_seed(seed)) for seed in range(8)))
    assert losses[1] < 0.9 * losses[0]

    graph.nodes.clear()
    model = graph.LoadHelios(model_name="Helios-Distilled")[0]
    given = {
        "prompt": {"list": [[text[None], {"warphammer_triggered": text[None]}]]},
        "vae": graph.add("VAELoader", vae_name="wan_2.1_vae.safetensors")[0],
        "history": graph.PseudoHistoryPack(warp=film.frames[:5], mask=torch.ones(1, 64, 64))[0],
    }
    loaded = (
        graph.LoRALoader(helios=model, lora_name="whole.safetensors", **settings)[0]
        for settings in ({"strength": 0}, {}, {"stages": "all"})
    )
    latents = graph.values(*(graph.HeliosSampler(helios=each, **given)[0] for each in loaded))
    assert len(torch.stack(latents).unique(dim=0)) == 3
