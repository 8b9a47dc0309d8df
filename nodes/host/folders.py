"""Files in ComfyUI's folders. A name from a workflow is only ever looked up among those listed."""

import json
import logging
import re
import shutil
from collections.abc import Collection
from itertools import chain
from pathlib import Path

import folder_paths

from ...warphammer.errors import InputError
from ...warphammer.files.access import writing
from ...warphammer.files.caches import SUFFIX
from ...warphammer.models.helios.weights import CONFIG

SUBFOLDER = "warphammer"
EXAMPLE = Path(__file__).parents[2] / "examples" / "coffee.png"


def models(hub_names: Collection[str], model_types: Collection[str]) -> dict[str, str | Path]:
    """The hub models, and the transformers folders of those types up to three deep in models/."""
    found: dict[str, str | Path] = {name: name for name in hub_names}
    root = Path(folder_paths.models_dir)
    for config in sorted(path for n in (1, 2, 3) for path in root.glob("*/" * n + "config.json")):
        try:
            wanted = json.loads(config.read_bytes())["model_type"] in model_types
        except (OSError, ValueError, KeyError, TypeError):  # another pack's file
            continue
        if wanted:
            found[f"models/{config.parent.relative_to(root).as_posix()}"] = config.parent
    return found


def large_models() -> dict[str, Path]:
    """The files in diffusion_models, and the diffusers folders there and in diffusers."""
    roots = map(Path, chain(*map(folder_paths.get_folder_paths, ("diffusion_models", "diffusers"))))
    found = {
        config.parents[1].relative_to(root).as_posix(): config.parents[1]
        for root in roots
        for depth in (1, 2)
        for config in sorted(root.glob("*/" * depth + CONFIG.as_posix()))
    }
    single = files("diffusion_models").items()
    whole = set(found.values())
    return found | {name: path for name, path in single if whole.isdisjoint(path.parents)}


def tokenizers() -> dict[str, Path]:
    """The folders in vae that hold a TorchScript encoder."""
    return {
        path.parent.relative_to(root).as_posix(): path.parent
        for root in map(Path, folder_paths.get_folder_paths("vae"))
        for depth in (0, 1, 2)
        for path in sorted(root.glob("*/" * depth + "encoder.jit"))
    }


def files(kind: str) -> dict[str, Path]:
    paths = {
        name: folder_paths.get_full_path(kind, name)
        for name in folder_paths.get_filename_list(kind)
    }
    return {name: Path(path) for name, path in paths.items() if path}


def output_file(kind: str, name: str) -> Path:
    """Where the host keeps the models of that kind that its nodes make, and lists them from."""
    return Path(folder_paths.get_output_directory(), kind, f"{name}.safetensors")


def stamp(path: Path) -> tuple[int, int]:
    """What tells the host that a file has changed."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def caches() -> dict[str, Path]:
    """The cache files in input/, and in the pack's own folder of input/ and output/."""
    inputs = Path(folder_paths.get_input_directory())
    places = {
        f"output/{SUBFOLDER}": Path(folder_paths.get_output_directory(), SUBFOLDER),
        f"input/{SUBFOLDER}": inputs / SUBFOLDER,
        "input": inputs,
    }
    return {
        f"{label}/{path.name}": path
        for label, place in places.items()
        for path in sorted(place.glob("*.safetensors"))
    }


def new_cache_file(name: str) -> Path:
    """An unused, numbered path in the output folder."""
    if not re.fullmatch(r"\w[\w \-]{0,79}", name):
        raise InputError("A cache's name is 1 to 80 letters, digits, spaces, '-' or '_'.")
    folder, _, number, _, _ = folder_paths.get_save_image_path(
        f"{SUBFOLDER}/{name}", folder_paths.get_output_directory()
    )
    while (path := Path(folder, f"{name}_{number:05}_{SUFFIX}")).exists():
        number += 1
    return path


def offer_example() -> None:
    """Put the starter template's photo where Load Image finds it."""
    target = Path(folder_paths.get_input_directory(), f"warphammer_{EXAMPLE.name}")
    if not target.exists():
        try:
            with writing(target) as scratch:
                shutil.copyfile(EXAMPLE, scratch)
        except InputError as error:
            logging.warning("WarpHammer: %s", error)
