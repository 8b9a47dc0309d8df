"""What `warphammer score` does."""

import json
from argparse import Namespace

import torch
from PIL import Image
from tqdm import tqdm

from .errors import InputError
from .files.access import writing
from .files.cameras import read_cameras
from .files.clips import read_frames, read_warp
from .files.pictures import read_mask
from .footage import survey_clip
from .metrics.perceptual import Perceptual
from .metrics.score import Evidence, Scorer
from .models.dino import Dino
from .models.sam import Sam
from .models.vggt.network import load_vggt
from .tensors import chosen_device, to_bytes


def run(options: Namespace) -> None:
    """Prints the means as JSON."""
    if options.plot and options.plot.suffix.lower() != ".png":
        raise InputError(f"'{options.plot.name}' must end in .png.")
    device, frames = chosen_device(options.device), read_frames(options.video)
    wanted = read_cameras(options.cameras or options.warp).poses
    guide = options.warp and read_warp(options.warp)
    truth = options.truth and read_frames(options.truth)
    masks = options.mask and read_mask(options.mask)[None]
    found = options.found and read_cameras(options.found).poses
    if options.vggt:
        vggt = load_vggt(options.vggt, torch.float16 if device.type == "cuda" else torch.float32)
        found = survey_clip(frames, vggt.to(device)).path().poses
    given = Evidence(frames, wanted, found, guide, truth, masks)
    sam, dino = (None, None) if truth is None else (Sam().to(device), Dino().to(device))
    perceptual = Perceptual().to(device) if options.perceptual else None
    with tqdm(total=len(frames), unit="frame", disable=None, leave=False) as bar:
        scores = Scorer(device, sam, dino, perceptual, bar.update)(given)
    print(json.dumps(scores.means(), indent=2))
    if options.plot:
        with writing(options.plot) as scratch:
            Image.fromarray(to_bytes(scores.plot()).numpy()).save(scratch, "PNG")
