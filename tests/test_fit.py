"""Fit Mesh, and the similarity fits under it."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scenes import Scene
from scipy.spatial.transform import Rotation

from warphammer.errors import InputError
from warphammer.files.meshes import mesh_from_bytes
from warphammer.geometry.mesh import Mesh
from warphammer.geometry.similarity import Similarity, fit_robustly
from warphammer.prior.fit import Nudge, fit_mesh, posed, report

SCENE = Scene("box", aside=0.2)


def scrambled(seed):
    random = np.random.default_rng(seed)
    turn = Rotation.random(random_state=seed).as_matrix()
    return Similarity(10 ** random.uniform(-2, 2), turn, 5 * random.normal(size=3))


@pytest.mark.parametrize("seed", range(10))
def test_a_similarity_is_found_among_a_fifth_of_outliers(seed):
    random, truth = np.random.default_rng(seed), scrambled(seed)
    source = random.normal(size=(500, 3))
    target = truth.scale * source @ truth.rotation.T + 7
    source[:100] = 3 * random.normal(size=(100, 3))
    assert np.abs(fit_robustly(source, target)[0](source) - target)[100:].max() < 1e-3 * truth.scale


@pytest.mark.parametrize("seed", range(2))
def test_a_mesh_in_any_pose_lands_on_the_object_the_right_way_round(seed):
    truth = SCENE.mesh()
    mesh = scrambled(seed).mesh(truth)
    fit = fit_mesh(SCENE.cache(), SCENE.mask(), mesh)
    assert (fit.pose.mesh(mesh).vertices - truth.vertices).norm(dim=1).max() < 0.02
    assert "Warning" not in report(fit)


def test_a_bare_mesh_takes_the_photos_colours_and_a_nudge_lifts_it():
    cache, mask, truth = SCENE.cache(), SCENE.mask(), SCENE.mesh()
    mesh = replace(scrambled(3).mesh(truth), colours=None)
    found = posed(cache, mask, mesh, fit_mesh(cache, mask, mesh, Nudge(up=0.1)))
    fronts = (m.colours[m.vertices[:, 2] < SCENE.centre[2] - 0.1].mean(0) for m in (found, truth))
    torch.testing.assert_close(*fronts, rtol=0, atol=0.04)
    shift = (found.vertices.mean(0) - truth.vertices.mean(0)).numpy()
    assert 0.08 < shift @ SCENE.up < 0.16 and np.linalg.norm(np.cross(shift, SCENE.up)) < 0.02


def test_another_object_is_warned_of():
    ring = trimesh.creation.torus(1, 0.1)
    mesh = Mesh(torch.tensor(ring.vertices).float(), torch.tensor(np.array(ring.faces)))
    assert "may not be the object" in report(fit_mesh(SCENE.cache(), SCENE.mask(), mesh))


def test_a_tiny_mask_is_named():
    speck = torch.zeros_like(SCENE.mask())
    speck[80:82, 140:142] = True
    with pytest.raises(InputError, match="mask"):
        fit_mesh(SCENE.cache(), speck, SCENE.mesh())


def test_a_scenes_parts_are_joined_and_bare_points_are_refused():
    parts = trimesh.Scene()
    for x in (0, 5):
        move = trimesh.transformations.translation_matrix([x, 0, 0])
        parts.add_geometry(trimesh.creation.box(), transform=move)
    mesh = mesh_from_bytes(parts.export(file_type="glb"), "glb")
    assert (len(mesh.faces), float(mesh.vertices[:, 0].max())) == (24, 5.5)
    trimesh.PointCloud(np.eye(3)).export(file := io.BytesIO(), "ply")
    with pytest.raises(InputError, match="faces"):
        mesh_from_bytes(file.getvalue(), "ply")
