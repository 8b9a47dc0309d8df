"""The starter template and the subgraph, with the real ZoeDepth and SAM 2.1 weights."""

import json
import shutil
from pathlib import Path

import av
import pytest
from comfy_server import NAME, PACK, front_end
from PIL import Image
from scenes import psnr

# What the front end makes of the starter template; the last test here holds it to that.
STARTER = Path(__file__).with_name("starter_prompt.json")


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_the_host_lists_the_template_and_the_subgraph(server):
    assert server.call("/workflow_templates")[NAME] == ["Photo to draft orbit"]
    names = [entry["name"] for entry in server.call("/global_subgraphs").values()]
    assert "Photo to Warp (WarpHammer)" in names


def test_the_starter_makes_a_video_and_a_new_move_reruns_nothing_upstream(server):
    prompt = read(STARTER)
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


def test_the_front_end_turns_the_template_and_the_subgraph_into_that_prompt(server):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    script = "async w => { await app.loadGraphData(w); return (await app.graphToPrompt()).output }"
    with front_end(server, chromium) as page:
        starter, block = (
            page.evaluate(script, read(next((PACK / folder).glob("*.json"))))
            for folder in ("workflows", "subgraphs")
        )
    expected = read(STARTER)
    assert {k: v["inputs"] for k, v in starter.items()} == {
        k: v["inputs"] for k, v in expected.items()
    }
    assert len(block) == 8
    for key, node in block.items():
        same = expected[key.split(":")[1]]
        inputs = json.loads(json.dumps(node["inputs"]).replace('"10:', '"'))
        assert node["class_type"] == same["class_type"]
        assert inputs == {name: value for name, value in same["inputs"].items() if name != "image"}
