"""A benchmark after the paper's SynView-X: runs workflows on orbits of meshes, and scores them.

    python benchmarks/synview.py MESHES RESULTS WORKFLOW.json... --server http://127.0.0.1:8188

Run it again to resume. docs/performance.md describes the workflows and the table. It needs embreex.
"""

import argparse
import hashlib
import json
import queue
import re
import string
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import requests
import torch
from harness import DEVICE
from synview_views import render_case

from warphammer.files.access import writing
from warphammer.files.cameras import read_cameras
from warphammer.files.clips import read_frames
from warphammer.footage import survey_clip
from warphammer.metrics.perceptual import Perceptual
from warphammer.metrics.score import Evidence, Scorer
from warphammer.models.dino import Dino
from warphammer.models.sam import Sam
from warphammer.models.vggt.network import load_vggt

AT_TARGET = ("PSNR object", "SSIM object", "LPIPS", "CLIP-F")
COLUMNS = (*AT_TARGET, "RotErr", "TransErr", "OrbErr", "E_disp")


def fetch(url, **post):
    response = requests.request("POST" if post else "GET", url, timeout=600, **post)
    if not response.ok:
        raise RuntimeError(response.text)
    return response


def filled(server, text, case):
    """The workflow with each $name replaced by that number, or by that file once uploaded."""
    names = {}
    for key, number in json.loads((case / "numbers.json").read_bytes()).items():
        text = text.replace(f'"${key}"', str(number))
    for file in (each for each in case.iterdir() if re.search(rf"\${each.stem}\b", text)):
        content = file.read_bytes()
        upload = {"image": (f"synview_{digest(content)}{file.suffix}", content)}
        names[file.stem] = fetch(f"{server}/upload/image", files=upload).json()["name"]
    return json.loads(string.Template(text).safe_substitute(names))


def generate(servers, workflow, case, folder):
    """Runs it on a free server, and keeps what its Save Video or Save Image node wrote."""
    if folder.exists():
        return
    server = servers.get()
    try:
        prompt = filled(server, workflow.read_text(encoding="utf-8"), case)
        key = fetch(f"{server}/prompt", json={"prompt": prompt}).json()["prompt_id"]
        while not (history := fetch(f"{server}/history/{key}").json()):
            time.sleep(0.3)
        kind, message = history[key]["status"]["messages"][-1]
        if kind != "execution_success":
            raise RuntimeError(message.get("exception_message", kind))
        (saver,) = (k for k, v in prompt.items() if v["class_type"] in ("SaveImage", "SaveVideo"))
        with writing(folder) as scratch:
            scratch.mkdir()
            for number, file in enumerate(history[key]["outputs"][saver]["images"]):
                content = requests.get(f"{server}/view", file, timeout=600).content
                (scratch / f"{number}{Path(file['filename']).suffix}").write_bytes(content)
    finally:
        servers.put(server)


def score(scorer, vggt, case, folder):
    frames = read_frames(next((f for f in folder.iterdir() if f.suffix != ".png"), folder))
    truth = {key: torch.from_numpy(each) for key, each in np.load(case / "truth.npz").items()}
    found = vggt and survey_clip(frames, vggt).path().poses
    wanted = read_cameras(case / "cameras.npz").poses
    scores = scorer(Evidence(frames, wanted, found, None, truth["frames"], truth["masks"]))
    return scores.means() | {k: scores.series[k][-1] for k in AT_TARGET if k in scores.series}


def digest(content):
    return hashlib.sha256(content).hexdigest()[:10]


def rendered_cases(options):
    settings = repr((options.seed, options.up, options.size, options.frames)).encode()
    for mesh in sorted(options.meshes.rglob("*")):
        if mesh.suffix.lower() in (".glb", ".gltf", ".obj", ".ply", ".stl"):
            name = "-".join(mesh.relative_to(options.meshes).with_suffix("").parts)
            case = options.results / "cases" / f"{name}-{digest(settings + mesh.read_bytes())}"
            if not case.exists():
                with writing(case) as scratch:
                    render_case(mesh, name, scratch, options)
            yield case


def print_table(rows):
    print("| method | n |", " | ".join(name.split()[0] for name in COLUMNS), "|")
    print("|---" * (2 + len(COLUMNS)) + "|")
    for method, scored in rows.items():
        values = ([row[name] for row in scored if name in row] for name in COLUMNS)
        cells = (f"{np.mean(each):.3f}" if each else "-" for each in values)
        print(f"| {method} | {len(scored)} |", " | ".join(cells), "|")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("meshes", type=Path)
    add("results", type=Path)
    add("workflows", type=Path, nargs="+", help="in API format")
    add("--server", action="append", required=True, help="may be given several times")
    add("--size", type=int, nargs=2, default=[1280, 704])
    add("--frames", type=int, default=121)
    add("--up", choices="yz", default="y", help="the meshes' axis")
    add("--seed", type=int, default=0)
    add("--vggt", type=Path, help="its checkpoint, for RotErr, TransErr and OrbErr")
    add("--perceptual", action="store_true", help="LPIPS and CLIP-F too")
    return parser.parse_args()


def main():
    options, servers, jobs = arguments(), queue.SimpleQueue(), {}
    perceptual = Perceptual().to(DEVICE) if options.perceptual else None
    scorer = Scorer(DEVICE, Sam().to(DEVICE), Dino().to(DEVICE), perceptual)
    half = torch.float16 if DEVICE.type == "cuda" else torch.float32
    vggt = options.vggt and load_vggt(options.vggt, half).to(DEVICE)
    extras = ".vggt" * bool(vggt) + ".perceptual" * options.perceptual
    for server in options.server:
        servers.put(server.rstrip("/"))
    rows, failed = {each.stem: [] for each in options.workflows}, 0
    pool = ThreadPoolExecutor(len(options.server))
    try:
        for case in rendered_cases(options):
            for each in options.workflows:
                folder = options.results / f"{each.stem}-{digest(each.read_bytes())}" / case.name
                jobs[pool.submit(generate, servers, each, case, folder)] = each.stem, case, folder
        for job in as_completed(jobs):
            method, case, folder = jobs[job]
            if job.exception():
                print(f"{method} failed on {case.name}: {job.exception()}", flush=True)
                failed += 1
                continue
            if not (file := folder.with_name(f"{folder.name}{extras}.json")).exists():
                text = json.dumps(score(scorer, vggt, case, folder))
                with writing(file) as scratch:
                    scratch.write_text(text, encoding="utf-8")
            rows[method].append(json.loads(file.read_bytes()))
    finally:
        pool.shutdown(cancel_futures=True)
    print_table(rows)
    return int(failed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
