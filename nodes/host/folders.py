"""Files in ComfyUI's folders. A name from a workflow is only ever looked up among those listed."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Collection
from itertools import chain
from pathlib import Path

import folder_paths

from ...warphammer.errors import InputError
from ...warphammer.files import cameras
from ...warphammer.files.access import writing
from ...warphammer.models.helios.weights import CONFIG
from ...warphammer.models.sam3d import weights as sam3d_weights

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


def lora_file(name: str) -> Path:
    check_name(name)
    return Path(folder_paths.get_folder_paths("loras")[0], f"{name}.safetensors")


def checkpoints() -> Path:
    """Where unfinished training is kept."""
    return Path(folder_paths.get_output_directory(), SUBFOLDER, "training")


def stamp(path: Path) -> tuple[int, int]:
    """What tells the host that a file has changed."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def sam3d() -> dict[str, Path]:
    """The folders up to three deep in models/ that hold any of SAM 3D's files."""
    root = Path(folder_paths.models_dir)
    found = (path.parent for n in (1, 2, 3) for path in root.glob("*/" * n + "s*_[gd]e*.*"))
    names = {
        name + suffix for name, _, _ in sam3d_weights.PHASES for suffix in sam3d_weights.SUFFIXES
    }
    return {
        folder.relative_to(root).as_posix(): folder
        for folder in sorted(set(found))
        if any((folder / name).is_file() for name in names)
    }


def caches() -> dict[str, Path]:
    return _stored("*.safetensors")


def camera_files() -> dict[str, Path]:
    found = _stored("*.*", "*/images.txt", "*/sparse/0/images.txt").items()
    return {name: path for name, path in found if path.suffix.lower() in cameras.SUFFIXES}


def _stored(*patterns: str) -> dict[str, Path]:
    """The matching files in input/, and in the pack's own folder of input/ and output/."""
    inputs = Path(folder_paths.get_input_directory())
    places = {
        f"output/{SUBFOLDER}": Path(folder_paths.get_output_directory(), SUBFOLDER),
        f"input/{SUBFOLDER}": inputs / SUBFOLDER,
        "input": inputs,
    }
    return {
        f"{label}/{path.relative_to(place).as_posix()}": path
        for label, place in places.items()
        for pattern in patterns
        for path in sorted(place.glob(pattern))
    }


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w \-]{0,79}", name):
        raise InputError("A name is 1 to 80 letters, digits, spaces, '-' or '_'.")


def new_file(name: str, suffix: str) -> Path:
    """An unused, numbered path in the output folder."""
    check_name(name)
    folder, _, number, _, _ = folder_paths.get_save_image_path(
        f"{SUBFOLDER}/{name}", folder_paths.get_output_directory()
    )
    while (path := Path(folder, f"{name}_{number:05}_{suffix}")).exists():
        number += 1
    return path


def announced(path: Path) -> dict[str, list[dict[str, str]]]:
    """A node's `ui` for a `new_file`."""
    return {"files": [{"filename": path.name, "subfolder": SUBFOLDER, "type": "output"}]}


def temporary(content: bytes, suffix: str) -> str:
    """The name of a file with that content in temp/, where the page can fetch it."""
    name = f"warphammer_{hashlib.sha256(content).hexdigest()[:24]}{suffix}"
    if not (path := Path(folder_paths.get_temp_directory(), name)).exists():
        with writing(path) as scratch:
            scratch.write_bytes(content)
    return name


def offer_example() -> None:
    """Put the starter template's photo where Load Image finds it."""
    target = Path(folder_paths.get_input_directory(), f"warphammer_{EXAMPLE.name}")
    if not target.exists():
        try:
            with writing(target) as scratch:
                shutil.copyfile(EXAMPLE, scratch)
        except InputError as error:
            logging.warning("WarpHammer: %s", error)
