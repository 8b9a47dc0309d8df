"""The templates as the front end queues them, on real ZoeDepth and SAM 2.1 and tiny others."""

import copy
import json

import av
import numpy as np
import pytest
from comfy_server import NAME, PACK
from PIL import Image
from scenes import Scene, psnr
from surveys import filmed

from warphammer.files.clips import save_video
from warphammer.geometry.cameras import Size
from warphammer.tensors import to_bytes

TEMPLATES = {path.stem: path for path in sorted((PACK / "workflows").glob("*.json"))}
STARTER = "Photo to draft orbit"
# What makes a template small enough for a CPU.
SMALL = {
    "WarpHammerCameraPath": {"frames": 9},
    "WarpHammerFitCameras": {"frames": 9},
    "WarpHammerRenderWarp": {"width": 64, "height": 64},
    "WarpHammerSAM3DReconstruct": {"steps": 1},
    "WarpHammerHeliosSampler": {"steps": 1, "double_first": False},
    "WarpHammerGEN3CSampler": {"preset": "fast (unproven)"},
    "WarpHammerCamerasFromVideo": {"max_frames": 2},
    "WarpHammerTrainWarpLoRA": {"steps": 1},
    "KSampler": {"steps": 1},
}


def queued(page, path):
    script = "async w => { await app.loadGraphData(w); return (await app.graphToPrompt()).output }"
    return page.evaluate(script, json.loads(path.read_bytes()))


def kinds(prompt):
    return {node["class_type"]: node["inputs"] for node in prompt.values()}


@pytest.fixture(scope="module", autouse=True)
def clip(server):
    scene = Scene(size=Size(64, 64), focal=60)
    frames = to_bytes(filmed(scene, scene.orbit(*np.linspace(0, 20, 33))).frames)
    save_video([frames], server.base / "input" / "your_clip.mp4", scene.size, 16)


def test_the_host_lists_them_and_each_has_a_thumbnail_and_a_note(server):
    assert sorted(server.call("/workflow_templates")[NAME]) == sorted(TEMPLATES)
    names = [entry["name"] for entry in server.call("/global_subgraphs").values()]
    assert "Photo to Warp (WarpHammer)" in names
    for path in TEMPLATES.values():
        assert path.with_suffix(".jpg").exists() and "### Memory" in path.read_text("utf-8")


def test_each_opens_with_every_node_and_input_in_place(server, page):
    known = server.call("/object_info")
    for path in TEMPLATES.values():
        prompt = queued(page, path)
        assert len(prompt) == len(json.loads(path.read_bytes())["nodes"]) - 1  # less the note
        for node in prompt.values():
            given = {name.split(".")[0] for name in node["inputs"]}
            assert given >= known[node["class_type"]]["input"]["required"].keys(), path.name


def test_the_subgraph_is_the_starters_first_part(browser):
    starter = kinds(queued(browser, TEMPLATES[STARTER]))
    block = kinds(queued(browser, next((PACK / "subgraphs").glob("*.json"))))
    assert len(block) == 8
    for kind, inputs in block.items():
        assert all(isinstance(v, list) or v == starter[kind][k] for k, v in inputs.items()), kind


def test_the_starter_makes_a_video_and_a_new_move_reruns_nothing_upstream(server, browser):
    prompt = queued(browser, TEMPLATES[STARTER])
    (saved,) = server.run(prompt)["outputs"]["11"]["images"]
    with av.open(server.base / "output" / saved["subfolder"] / saved["filename"]) as video:
        assert video.streams.video[0].average_rate == 24
        frames = [frame.to_image() for frame in video.decode(video=0)]
    likeness = [psnr(frame, Image.open(PACK / "examples" / "coffee.png")) for frame in frames]
    assert len(frames) == 97
    assert min(likeness[0], likeness[-1]) > 28 > likeness[48] + 10

    prompt["8"]["inputs"] |= {"frames": 5, "move.angle": 40}
    cached = dict(server.run(prompt)["status"]["messages"])["execution_cached"]["nodes"]
    assert set(prompt) - set(cached) == {"8", "9", "10", "11"}


@pytest.mark.parametrize(
    "name", [name for name in TEMPLATES if not name.startswith(("Photo", "Hunyuan", "Wan Uni3C"))]
)
def test_it_runs_to_its_file(server, browser, name):
    prompt = copy.deepcopy(queued(browser, TEMPLATES[name]))
    for node in prompt.values():
        node["inputs"] |= SMALL.get(node["class_type"], {})
        if node["class_type"] == "CLIPLoader":
            node |= {"class_type": "ProbeText", "inputs": {}}
    if "WarpHammerSAM3DReconstruct" in kinds(prompt):
        del kinds(prompt)["WarpHammerFuse"]["mask"]  # a random mesh does not fill it
    outputs = server.run(prompt)["outputs"]
    found = {prompt[key]["class_type"]: output for key, output in outputs.items()}
    if "Train" in name:
        assert (server.base / "models" / "loras" / "camera.safetensors").exists()
        return
    (saved,) = found["SaveVideo"]["images"]
    with av.open(server.base / "output" / saved["subfolder"] / saved["filename"]) as video:
        assert [frame.width for frame in video.decode(video=0)] == [64] * 9
    assert "SAM3D" not in name or found["SaveGLB"]["3d"]
    assert "Score" not in name or "RotErr" in found["WarpHammerScoreOrbit"]["warphammer_report"][0]


@pytest.mark.parametrize("name", ["Hunyuan3D draft orbit", "Wan Uni3C orbit"])
def test_it_validates(server, browser, name):
    """Core's models in these have no tiny form, so their loaders get empty files."""
    nodes = json.loads(TEMPLATES[name].read_bytes())["nodes"]
    for model in (each for node in nodes for each in node["properties"].get("models", ())):
        (folder := server.base / "models" / model["directory"]).mkdir(exist_ok=True)
        (folder / model["name"]).touch()
    answer = server.call("/prompt", {"prompt": queued(browser, TEMPLATES[name])})
    server.wait(answer["prompt_id"])
    assert answer["node_errors"] == {}
