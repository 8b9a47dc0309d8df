"""The warp as Wan reads it, against the ray tracer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from warphammer.prior.fuse import fuse
from warphammer.render.compose import flatten
from warphammer.render.encoding import Encoding
from warphammer.render.wan import for_uni3c, for_vace
from warphammer.render.warp import render_warp


@pytest.fixture(scope="module")
def warp(scene):
    return render_warp(fuse(scene.cache(), scene.mask(), scene.mesh()), scene.orbit(0, 170))


def back(scene):
    truth = scene.shoot(scene.orbit(170))
    return truth, ndimage.binary_erosion(truth.mask, iterations=18)


def test_vace_keeps_the_photo_and_gets_depth_and_grey_under_its_mask(scene, warp):
    images, masks = (each.numpy() for each in for_vace(warp, 2))
    assert not masks[0].any()
    assert np.abs(images[0] * 255 - scene.shoot().image).max() < 1.5
    truth, inside = back(scene)
    assert (masks[1][inside] == 1).all()
    assert 0.6 <= images[1][inside].min() < images[1][inside].max() <= 1
    assert np.corrcoef(images[1][inside][:, 0], truth.depth[inside])[0, 1] < -0.99
    holes = ndimage.binary_dilation(flatten(warp).depth[1] == 0, np.ones((5, 5))) & ~truth.mask
    assert (masks[1][holes] == 1).all()
    assert (images[1][holes] == 0.5).mean() > 0.995
    assert set(np.unique(masks)) == {0, 1}


def test_uni3c_gets_colour_and_grey_holes(scene, warp):
    images, masks = for_uni3c(warp)
    truth, inside = back(scene)
    assert np.abs(images[1].numpy() * 255 - truth.image)[inside].mean() < 3
    assert torch.equal(masks == 1, flatten(warp).depth == 0)
    assert (images[masks == 1] == 0.5).all()


def test_vace_keeps_the_objects_colour_when_asked(warp):
    torch.testing.assert_close(for_vace(replace(warp, encoding=Encoding()), 0), for_uni3c(warp))
