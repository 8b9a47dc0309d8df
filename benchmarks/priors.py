"""Scores Fit Mesh and the second view against scenes with known geometry.

    python benchmarks/priors.py SCENE...

docs/performance.md describes a scene folder and the scores.
"""

import argparse
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import trimesh
from harness import PACK
from PIL import Image
from quality import print_means, scores
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from warphammer.files.meshes import read_mesh
from warphammer.geometry.cameras import CameraPath, Size
from warphammer.geometry.lift import lift
from warphammer.geometry.similarity import fit_similarity
from warphammer.prior.align import align
from warphammer.prior.fit import fit_mesh
from warphammer.prior.fuse import fuse
from warphammer.prior.inflate import inflate
from warphammer.render.compose import flatten
from warphammer.render.warp import render_warp

sys.path.append(str(PACK / "tests"))
from surveys import surveyed


class Scene:
    def __init__(self, folder):
        self.folder, self.truth = folder, dict(np.load(folder / "truth/geometry.npz"))
        cameras = np.load(folder / "cameras.npz")
        self.poses, self.lens = cameras["camera_poses"], cameras["intrinsics"]
        self.mask, self.depth = (
            torch.tensor(self.truth["object"][0]).float(),
            np.load(folder / "depth.npy"),
        )

    def shot(self, index):
        image = np.array(Image.open(self.folder / f"truth/yaw_{self.truth['yaw'][index]:03}.png"))
        return image, self.truth["depth"][index].astype(np.float32), self.truth["object"][index]

    def cache(self, bend=1):
        return lift(*map(torch.tensor, (self.shot(0)[0], self.depth * bend, self.lens)))

    def scored(self, cache):
        lenses = cache.photo.intrinsics.expand(len(self.poses), 3, 3)
        layer = flatten(
            render_warp(
                cache, CameraPath(torch.tensor(self.poses).float(), lenses, Size.of(self.mask))
            )
        )
        drawn = {
            "rgb": layer.colour,
            "depth": layer.depth,
            "valid": layer.depth > 0,
            "object": layer.object,
        }
        found = scores(self.folder, self.truth, {key: each.numpy() for key, each in drawn.items()})
        return {key: found[key] for key in ("object_iou", "true_surface", "false_surface")}


def fits(scene):
    mesh, posed = (read_mesh(scene.folder / name) for name in ("unposed.glb", "posed.ply"))
    x, y, z = mesh.vertices.T
    size = float(np.ptp(mesh.vertices.numpy(), axis=0).max())
    bent = torch.stack([x * 1.1, y + 0.05 * size * (3 * x / size).sin(), z * 0.9], 1)
    rows, columns = np.indices(scene.depth.shape) / scene.mask.sum().sqrt().item()
    for name, (given, bend) in {
        "as given": (mesh, 1),
        "Z up": (replace(mesh, vertices=torch.stack([x, -z, y], 1)), 1),
        "no colours": (replace(mesh, colours=None, texture=None), 1),
        "distorted by 10%": (replace(mesh, vertices=bent), 1),
        "depth bent by 5%": (mesh, 1 + 0.05 * np.sin(2 * rows + 1) * np.cos(1.5 * columns)),
    }.items():
        cache, start = scene.cache(bend), time.perf_counter()
        fit = fit_mesh(cache, scene.mask, given)
        seconds, truth = (
            time.perf_counter() - start,
            fit_similarity(given.vertices.numpy(), posed.vertices.numpy()),
        )
        found = scene.scored(fuse(cache, scene.mask, fit.pose.mesh(given)))
        yield (
            f"fit, {name}",
            found
            | {"degrees": fit.pose.degrees_from(truth), "score": fit.score, "seconds": seconds},
        )


def second_views(scene):
    surface = KDTree(trimesh.load(scene.folder / "posed.ply").sample(500_000))
    marked = fuse(scene.cache(), scene.mask)
    for index in np.flatnonzero(scene.truth["yaw"] >= 150):
        shots, name = (
            [scene.shot(0), scene.shot(index)],
            f"second view at {scene.truth['yaw'][index]}",
        )
        cache = align(
            marked, *surveyed(shots, scene.poses[[0, index]], scene.lens, seed=index)
        ).cache
        (view,) = cache.aux
        turn = Rotation.from_matrix(view.pose[:3, :3].numpy() @ scene.poses[index, :3, :3].T)
        errors = {
            "degrees": np.degrees(turn.magnitude()),
            "distance": surface.query(view.world_points()[view.solid])[0].mean(),
        }
        yield name, scene.scored(cache) | errors
        yield (
            f"{name}, inflated",
            scene.scored(fuse(scene.cache(), scene.mask, inflate(cache, scene.mask))),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--each", action="store_true", help="print every scene's figures too")
    options, table = parser.parse_args(), defaultdict(list)
    for scene in map(Scene, options.scenes):
        for name, row in (*fits(scene), *second_views(scene)):
            table[name].append(row)
            if options.each:
                print_means({f"{scene.folder.name[:8]}: {name}": [row]})
    print_means(table)


if __name__ == "__main__":
    main()
