"""Times the nodes that need no large model, and the commands, on a job and one ten times larger.

python benchmarks/node_speed.py --comfyui CHECKOUT
"""

import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

import psutil
import torch
from harness import PACK, arguments, clock, hosted, machine
from PIL import Image

SIZES = {"640x384": (640, 384), "2048x1216": (2048, 1216)}
FRAMES = 33
ORBIT = {"move": "orbit", "angle": 180, "elevation": 0, "radius": 1}


def measured(work):
    """Its result; and its time with the most host memory that it added, subprocesses included."""
    me, done = psutil.Process(), threading.Event()
    used = [me.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            try:
                used.append(sum(each.memory_info().rss for each in (me, *me.children())))
            except psutil.NoSuchProcess:
                return

    threading.Thread(target=watch, daemon=True).start()
    start, result = clock(), work()
    seconds = clock() - start
    done.set()
    return result, f"{seconds:.2f} s | {(max(used) - used[0]) / 1e9:.1f} GB"


def nodes(pack, photo, note):
    def run(name, *inputs, **named):
        node = getattr(pack("nodes"), name)
        return note(node.define_schema().display_name, lambda: node.execute(*inputs, **named))

    def file(output):
        return f"output/warphammer/{output.ui['files'][0]['filename']}"

    image = pack("warphammer.files.pictures").read_photo(photo).image[None] / 255
    depth = run("LoadDepthModel", "Intel/zoedepth-nyu-kitti")[0]
    lifted = run("DepthLift", image, depth, 0, "inverse", 10)[0]
    sam = run("LoadSAM", "facebook/sam2.1-hiera-tiny")[0]
    mask = run("ObjectSegment", image, sam, "", "", "")[0]
    mesh = run("InflateObject", lifted, mask, 1)[0]
    run("FitMesh", lifted, mask, mesh)
    cache = run("Fuse", lifted, mask, mesh)[0]
    cameras = run("CameraPath", cache, "draft", FRAMES, "linear", "", ORBIT)[0]
    warp = run("RenderWarp", cache, cameras, image.shape[2], image.shape[1], "built-in")[0]
    run("NeutralizeAux", warp, "both", "depth", "paper", 0, "frame", "first")
    run("WarpToWan", warp, "VACE", 3)
    run("PseudoHistoryPack", warp, False, 0.1, True, True)
    frames = run("DraftVideo", warp)[1]
    run("ScoreOrbit", frames, warp)
    run("LoadCache", file(run("SaveCache", cache, "scene")))
    run("SavePoints", cache, "points")
    run("SaveColmap", frames, warp.path, cache, "dataset")
    path = run("RetimeCameras", cameras, image[0, ..., 0].numel() // 1000, "linear")[0]
    path = run("ChainCameras", path, run("ReverseCameras", path)[0])[0]
    move = run("LoadCameras", file(run("SaveCameras", path, "NeRF", "cameras")))[0]
    run("FitCameras", move, cache, "draft", 0, 1)


def commands(photo, size, note):
    clip = photo, "--size", size, "--frames", FRAMES, "-o"
    video, warp = photo.with_suffix(".mp4"), photo.with_suffix(".npz")
    for words in (("orbit", *clip, video), ("warp", *clip, warp), ("score", video, "--warp", warp)):
        command = [sys.executable, "-m", "warphammer", *map(str, words)]
        note(
            f"`warphammer {words[0]}`",
            lambda command=command: subprocess.run(command, capture_output=True, check=True),
        )


@torch.inference_mode()
def main():
    options, rows = arguments(__doc__), defaultdict(dict)
    pack = hosted(options.comfyui)
    import folder_paths

    with tempfile.TemporaryDirectory() as scratch:
        folder_paths.set_output_directory(scratch)
        folder_paths.set_temp_directory(scratch)
        # The first round only warms up.
        for label, size in (("", (128, 64)), *SIZES.items()):

            def note(name, work, label=label):
                result, rows[name][label] = measured(work)
                return result

            photo = Path(scratch, "photo.png")
            Image.open(PACK / "examples" / "coffee.png").resize(size).save(photo)
            nodes(pack, photo, note)
            if label:
                commands(photo, label, note)
    print(machine(), "\n| job |", " | added | ".join(SIZES), "| added |\n" + "|---" * 5 + "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells[label] for label in SIZES), "|")


if __name__ == "__main__":
    main()
