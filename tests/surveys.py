"""True geometry in place of a multi-view model's: in an unknown frame, noisy, with outliers."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from warphammer.footage import Footage
from warphammer.geometry.cameras import Size
from warphammer.geometry.survey import Survey
from warphammer.prior.crops import Crop
from warphammer.tensors import fill_nearest


def surveyed(shots, poses, lens, side=518, noise=0.01, outliers=0.1, seed=0):
    """The crops of `shots` (image, depth, mask), and their survey."""
    random, frame = np.random.default_rng(seed), np.eye(4)
    frame[:3, :3], frame[:3, 3] = (
        Rotation.random(random_state=seed).as_matrix(),
        random.normal(size=3),
    )
    scale, crops, depths, lenses = random.uniform(0.2, 5), [], [], []
    for image, depth, mask in shots:
        crop = Crop.of(torch.tensor(image), torch.tensor(mask).float(), Size(side, side))
        left, top, width, _ = np.multiply(crop.box, mask.shape[::-1] * 2)
        lenses.append(
            np.diag([side / width, side / width, 1])
            @ (lens - [[0, 0, left], [0, 0, top], [0, 0, 0]])
        )
        seen = crop.read(torch.tensor(fill_nearest(depth, mask)).float()[..., None])[..., 0].numpy()
        seen = seen * (1 + noise * random.normal(size=seen.shape))
        wrong = random.random(seen.shape) < outliers
        depths.append(scale * np.where(wrong, seen * random.uniform(0.5, 1.5, seen.shape), seen))
        crops.append(crop)
    poses = frame @ np.array(poses, float)
    poses[:, :3, 3] *= scale
    parts = depths, random.uniform(2, 6, np.shape(depths)), poses, lenses
    return crops, Survey(*(torch.tensor(np.array(part)).float() for part in parts))


def filmed(scene, path):
    """The scene along that path, with its true geometry."""
    shots = [scene.shoot(path, frame) for frame in range(len(path))]
    frames, depth = (
        torch.tensor(np.array([vars(s)[k] for s in shots])) for k in ("image", "depth")
    )
    survey = Survey(depth, torch.ones_like(depth), path.poses, path.intrinsics)
    return Footage(frames / 255, survey, list(range(len(path))))


def as_da3(survey):
    """As core's multi-view Depth Anything 3 gives it."""
    return {
        "mode": "multiview",
        "depth": survey.depth,
        "confidence": survey.confidence,
        "extrinsics": survey.poses.inverse()[None, :, :3],
        "intrinsics": survey.intrinsics[None].clone(),
    }
