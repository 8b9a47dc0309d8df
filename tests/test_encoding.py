"""Eqs. 6-9 of the WarpHammer paper, worked out in NumPy from the warp's layers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import iou

from warphammer.errors import InputError
from warphammer.geometry.cache import View
from warphammer.prior.fuse import fuse
from warphammer.render.compose import compose
from warphammer.render.encoding import Encoding
from warphammer.render.warp import render_warp

LUMA = [0.299, 0.587, 0.114]


@pytest.fixture(scope="module")
def caches(scene):
    behind = scene.orbit(170)
    shot = scene.shoot(behind)
    grey = torch.tensor(shot.image @ LUMA).byte()[..., None]
    aux = View(grey, torch.tensor(shot.depth * shot.mask), behind.intrinsics[0], behind.poses[0])
    meshed = fuse(scene.cache(), scene.mask(), scene.mesh())
    return {
        "prior": meshed,
        "aux": replace(meshed, mesh=None, aux=(aux,)),
        "both": replace(meshed, aux=(aux,)),
    }


def whole(layer):
    colour, depth = (
        np.zeros((len(layer.depth), 160, 240, 3)),
        np.zeros((len(layer.depth), 160, 240)),
    )
    colour[layer.window], depth[layer.window] = layer.colour / 255, layer.depth
    return colour, depth


@pytest.mark.parametrize(("source", "layout"), [("prior", "split"), ("aux", "paper")])
def test_the_second_buffer_is_equations_6_to_9(scene, caches, source, layout, device):
    warp = render_warp(caches[source].to(device), scene.orbit(130, 180))
    image, mask = (
        x.cpu() for x in compose(warp, Encoding("depth", "depth", layout), buffer="second")
    )
    layer = getattr(warp, source)
    colours, depths = whole(replace(layer, colour=layer.colour.cpu(), depth=layer.depth.cpu()))
    for t, (colour, depth) in enumerate(zip(colours, depths, strict=True)):
        omega = depth > 0
        g = (depth - depth[omega].min()) / (np.ptp(depth[omega]) + 1e-8)
        scene_colour = warp.photo.colour[t].cpu() / 255
        assert omega.sum() > 2000
        np.testing.assert_allclose(
            image[t], np.where(omega[..., None], g[..., None], scene_colour), atol=1e-5
        )
        np.testing.assert_allclose(mask[t], colour @ LUMA * omega, atol=1e-5)


def test_the_first_buffer_keeps_the_photo_and_encodes_the_rest(scene, caches):
    warp = render_warp(caches["prior"], scene.orbit(0, 180))
    plain, covered = compose(warp)
    image, mask = compose(warp, Encoding("grey", layout="paper", mask_floor=0.25))
    assert torch.equal(image[0], plain[0])
    assert (mask[0] == 1).all()
    soft = (mask[1] > 0) & (mask[1] < 1)
    assert iou(soft, scene.shoot(warp.path, 1).mask) > 0.93
    light = plain[1][soft].numpy() @ LUMA
    np.testing.assert_allclose(image[1][soft], light[:, None].repeat(3, 1), atol=1e-5)
    np.testing.assert_allclose(mask[1][soft], 0.25 + 0.75 * light, atol=1e-5)
    assert torch.equal(image[1][~soft], plain[1][~soft])
    assert torch.equal(mask[1][~soft], covered[1][~soft])


def test_layouts_put_each_source_in_its_buffer(scene, caches):
    (aux,) = caches["both"].aux
    dark = replace(aux, image=torch.full_like(aux.image, 20))
    warp = render_warp(replace(caches["both"], aux=(dark,)), scene.orbit(170))
    middle = 0, 80, 120

    def shown(layout, buffer):
        image, mask = compose(warp, Encoding(layout=layout), buffer=buffer)
        return None if mask[middle] == 0 else "aux" if image[middle].max() < 0.2 else "prior"

    assert [shown("fused", b) for b in ("first", "second")] == ["aux", None]
    assert [shown("paper", b) for b in ("first", "second")] == ["prior", "aux"]
    assert [shown("split", b) for b in ("first", "second")] == [None, "aux"]


def test_auxiliary_points_keep_their_luminance_and_take_the_priors_hue(scene, caches):
    behind = scene.orbit(170)
    both, alone = (
        compose(render_warp(caches[k], behind))[0][0, 70:90, 110:130] for k in ("both", "aux")
    )
    assert np.abs(both.numpy() @ LUMA - alone[..., 0].numpy()).max() < 1 / 255
    assert np.abs(both.numpy() * 255 - scene.shoot(behind).image[70:90, 110:130]).mean() < 3


def test_each_source_has_its_own_style(scene, caches):
    warp = render_warp(caches["both"], scene.orbit(90))
    image, mask = compose(warp, Encoding(prior="colour", aux="depth"))
    soft, on_object = (mask > 0) & (mask < 1), torch.tensor(scene.shoot(warp.path).mask)[None]
    assert 0.2 < soft.sum() / on_object.sum() < 0.7
    assert image[soft].std(1).max() < 1e-6
    assert image[on_object & (mask == 1)].std(1).mean() > 0.2


def test_one_range_for_the_clip_holds_a_surfaces_grey_still(scene, caches):
    poses = scene.orbit(180, 180).poses.numpy()
    poses[1, :3, 3] -= poses[1, :3, 2] * 1.5  # back away
    warp = render_warp(caches["prior"], scene.path(poses))
    image, _ = compose(warp, Encoding("depth", layout="split", depth_range="clip"), buffer="second")
    assert image[:, 80, 120, 0].tolist() == pytest.approx([0, 0], abs=0.01)
    assert image[0, 80, 140, 0] == pytest.approx(
        (1 - (1 - (20 / 230 * 1.89 / 0.35) ** 2) ** 0.5) / 2, abs=0.01
    )


def test_a_backbone_chooses_holes_and_mask_sense_but_the_warps_encoding_wins(scene, caches):
    warp = replace(render_warp(caches["prior"], scene.orbit(120)), encoding=Encoding())
    plain, covered = compose(warp)
    image, mask = compose(warp, Encoding("depth"), holes=(0.5, 0.5, 0.5), invert_mask=True)
    assert torch.equal(mask, 1 - covered)
    assert torch.equal(image, plain.where(covered[..., None] == 1, 0.5))


def test_auxiliary_points_cannot_hold_colour(caches):
    with pytest.raises(InputError, match="luminance"):
        replace(caches["prior"], aux=caches["prior"].views)
