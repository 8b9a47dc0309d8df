"""A picture of an alignment: the clouds and their cameras, from above and from the side."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..geometry.subject import find_up
from .align import REJECTED, Alignment

SIDE = 512
PHOTO, ACCEPTED, REFUSED = (90, 170, 255), (255, 190, 70), (255, 70, 70)


def plan(alignment: Alignment) -> Tensor:
    """(SIDE, 2 SIDE, 3) in 0..1. Cameras are drawn in their true directions, but closer in."""
    photo, up = alignment.cache.photo, find_up(alignment.cache)
    views = [("photo", photo, PHOTO)] + [
        (str(number), each.view, REFUSED if each.contradicted > REJECTED else ACCEPTED)
        for number, each in enumerate(alignment.placed, 1)
    ]
    clouds = [
        view.world_points()[view.solid & view.mask].numpy()
        for _, view, _ in views
        if view.mask is not None
    ]
    low, high = np.quantile(
        np.concatenate([each[:: len(each) // 5000 + 1] for each in clouds]), [0.01, 0.99], axis=0
    )
    centre, zoom = (low + high) / 2, 0.65 * SIDE / np.linalg.norm(high - low)
    right = np.cross([0, 0, 1], up) / np.linalg.norm(np.cross([0, 0, 1], up))
    ahead, panels = np.cross(up, right), []
    for title, axes in (("from above", [right, -ahead]), ("from the side", [ahead, -up])):
        panel = Image.new("RGB", (SIDE, SIDE), (24, 24, 28))
        pen = ImageDraw.Draw(panel)
        for (label, view, colour), cloud in zip(views, clouds, strict=True):
            dots = (cloud[:: len(cloud) // 8000 + 1] - centre) @ np.transpose(
                axes
            ) * zoom + SIDE / 2
            pen.point(dots.clip(-1, SIDE).ravel().tolist(), colour)
            way = view.pose[:3, 3].numpy() - centre
            way = np.dot(axes, way) / np.linalg.norm(way)
            eye, across = SIDE / 2 + 0.44 * SIDE * way, 10 * way[::-1] * [-1, 1]
            pen.polygon(
                [*eye, *(eye - 28 * way + across), *(eye - 28 * way - across)], outline=colour
            )
            pen.text(
                (eye[0], eye[1] + 8 * np.sign(way[1] + 0.5) + 8),
                label,
                colour,
                anchor="mm",
                font_size=14,
            )
        pen.text((8, 6), title, "white", font_size=16)
        panels.append(np.asarray(panel))
    return torch.from_numpy(np.hstack(panels)) / 255
