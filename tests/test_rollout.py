"""A cache grown from generated frames, against the ray tracer."""

import numpy as np
import pytest
import torch
from scenes import psnr

from warphammer import rollout
from warphammer.geometry.lift import lift
from warphammer.prior.fuse import fuse
from warphammer.render.compose import flatten
from warphammer.render.warp import render_warp


def grow(scene, cache, angle, tint=0):
    """The video model is the ray tracer; its depth has a wrong scale and a tilt."""
    camera = scene.orbit(angle)
    shot = scene.shoot(camera)
    depth = torch.tensor(shot.depth) * 2.7 * torch.linspace(0.96, 1.04, scene.size.width)
    frame = torch.tensor(shot.image) + tint
    return rollout.grown(cache, 1, frame, camera, lambda image, lens: lift(image, depth, lens))


def seen(scene, cache, angle):
    return flatten(render_warp(cache, scene.orbit(angle)))


@pytest.fixture(scope="module")
def start(scene):
    return fuse(scene.cache(), scene.mask(), scene.mesh())


def test_a_long_orbit_keeps_its_warp_and_stays_true(scene, start):
    cache = start
    for angle in range(30, 181, 30):
        cache = grow(scene, cache, angle)
    layer, truth = seen(scene, cache, 190), scene.shoot(scene.orbit(190))
    covered = (layer.depth[0] > 0).numpy()
    assert covered.mean() > 0.85 > 0.5 > (seen(scene, start, 190).depth > 0).float().mean()
    assert np.median(np.abs(layer.depth[0].numpy() / truth.depth - 1)[covered]) < 0.04
    assert psnr(layer.colour[0].numpy()[covered], truth.image[covered]) > 22
    assert cache.mesh is start.mesh
    assert len(start.views) == 1


def test_a_revisited_place_keeps_its_first_look(scene, start):
    once = grow(scene, start, 40)
    twice = grow(scene, grow(scene, once, 70), 40, tint=15)
    for angle, first in ((0, start), (40, once)):
        before, after = (seen(scene, cache, angle).colour for cache in (first, twice))
        assert (before != after).any(3).float().mean() < 0.03


def test_keyframes_are_bounded_and_the_photo_stays(scene, start, monkeypatch):
    monkeypatch.setattr(rollout, "MAX_KEYFRAMES", 2)
    cache = start
    for angle in (30, 60, 90, 120):
        cache = grow(scene, cache, angle)
    assert len(cache.views) == 3
    assert cache.photo is start.photo
