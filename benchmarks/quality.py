"""Scores the warp against scenes with known geometry.

    python benchmarks/quality.py SCENE... [--models]

docs/performance.md describes a scene folder and the scores. `--models` adds the runs in which the
mask and the depth are estimated.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from warphammer import cli
from warphammer.files.pictures import read_photo
from warphammer.models.depth import DepthModel
from warphammer.models.sam import Sam
from warphammer.prior.segment import segment

TOLERANCE = 0.05  # of the object's diagonal, which is 1


def warp(scene, scratch, *arguments, depth=None):
    files = ["--depth", depth or scene / "depth.npy", "--mask", scene / "mask.png"]
    command = ["warp", scene / "image.png", *files, *arguments, "-o", scratch / "out.npz"]
    assert cli.main([str(word) for word in command]) == 0
    with np.load(scratch / "out.npz") as arrays:
        return dict(arrays)


def scores(scene, truth, drawn):
    far, near = truth["yaw"] >= 90, list(truth["yaw"]).index(30)
    real, ours, valid = truth["object"][far], drawn["object"][far], drawn["valid"][far]
    close = np.abs(drawn["depth"] - truth["depth"])[far] < TOLERANCE
    covered = drawn["valid"][near]
    error = drawn["rgb"][near] - np.asarray(Image.open(scene / "truth/yaw_030.png"), float)

    def share(parts, wholes):
        return np.mean(
            [part.sum() / whole.sum() for part, whole in zip(parts, wholes, strict=True)]
        )

    return {
        "object_iou": share(ours & real, ours | real),
        "true_surface": share(real & valid & close, real),
        "false_surface": share(real & valid & ~close, real),
        "coverage_30": covered.mean(),
        "psnr_30": 20 * np.log10(255 / np.sqrt(np.mean(error[covered] ** 2))),
    }


def mask_scores(sam, image, mask):
    """IoU in the whole picture, and in crops that leave the object near each corner."""
    rows, columns = np.nonzero(mask)
    ys = slice(max(rows.min() - 15, 0), None), slice(0, rows.max() + 15)
    xs = slice(max(columns.min() - 15, 0), None), slice(0, columns.max() + 15)
    found = []
    for crop in [np.s_[:, :], *((y, x) for y in ys for x in xs)]:
        ours = segment(sam, image[crop].contiguous()).numpy()
        found.append((ours & mask[crop]).sum() / (ours | mask[crop]).sum())
    return {"whole": found[0], "crops": np.mean(found[1:]), "worst crop": min(found[1:])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--models", action="store_true")
    options = parser.parse_args()
    models = options.models and (Sam(), DepthModel())
    table = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for scene in options.scenes:
            truth = dict(np.load(scene / "truth/geometry.npz"))
            cameras = "--cameras", scene / "cameras.npz"
            priors = {
                "none": ("--prior", "none"),
                "inflate": (),
                "true mesh": ("--mesh", scene / "posed.ply", "--posed"),
            }
            for name, prior in priors.items():
                table[name].append(scores(scene, truth, warp(scene, scratch, *cameras, *prior)))

            lens = np.load(scene / "cameras.npz")["intrinsics"]
            fov = np.degrees(2 * np.arctan(lens[0, 2] / lens[0, 0]))
            preset = "--fov", fov, "--orbit", 90, "--frames", 2
            depths = {"true depth": None}
            if models:
                image, mask = read_photo(scene / "image.png").image, truth["object"][0]
                table["unprompted mask"].append(mask_scores(models[0], image, mask))
                depth = models[1](image).depth.numpy()
                depths["ZoeDepth"] = estimate = scratch / "depth.npy"
                np.save(estimate, depth * np.median((truth["depth"][0] / depth)[mask]))
                for name in ("none", "inflate"):
                    drawn = warp(scene, scratch, *cameras, *priors[name], depth=estimate)
                    table[f"{name}, ZoeDepth"].append(scores(scene, truth, drawn))
            for name, depth in depths.items():
                pose = warp(scene, scratch, *preset, depth=depth)["camera_poses"][1]
                axis = Rotation.from_matrix(pose[:3, :3]).as_rotvec()
                error = np.degrees(np.arccos(min(1, axis @ truth["up"] / np.linalg.norm(axis))))
                table[f"orbit axis, {name}"].append({"degrees": error})
    print_means(table)


def print_means(table):
    for name, rows in table.items():
        means = (f"{key} {np.mean([row[key] for row in rows]):.3f}" for key in rows[0])
        print(f"{name:40}", *means, sep="  ")


if __name__ == "__main__":
    main()
