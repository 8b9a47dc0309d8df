"""Camera files. Each format's axes are converted in its own module."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...errors import InputError
from ...geometry.cameras import CameraPath
from ...geometry.recording import Recording
from ..access import reading, writing
from . import colmap, gltf, nerf, npz, realestate

SUFFIXES = (".npz", ".txt", ".json", ".glb", ".gltf")
MAX_BYTES = 2 * 1024**3  # COLMAP lists every feature of every picture
# COLMAP's is a folder, with no suffix.
WRITERS: dict[str, tuple[str, Callable[[CameraPath, Path], None]]] = {
    "WarpHammer": (".npz", npz.write),
    "Warp-as-History": (".npz", partial(npz.write, theirs=True)),
    "glTF (Blender)": (".glb", gltf.write),
    "RealEstate10K": (".txt", realestate.write),
    "NeRF": (".json", nerf.write),
    "COLMAP": ("", colmap.write),
}


def read_cameras(path: Path) -> Recording:
    """Any of the formats. For COLMAP, give its folder or its images.txt."""
    path = path / colmap.IMAGES if path.is_dir() else path
    readers = {".npz": npz, ".txt": realestate, ".json": nerf, ".glb": gltf, ".gltf": gltf}
    with reading(path, "camera file"):
        if path.suffix.lower() not in readers or path.stat().st_size > MAX_BYTES:
            raise InputError(f"A camera file ends in {', '.join(SUFFIXES)}, and is under 2 GB.")
        return (
            colmap if path.name.lower() == colmap.IMAGES else readers[path.suffix.lower()]
        ).read(path)


def save_cameras(cameras: CameraPath, path: Path, form: str) -> None:
    with writing(path) as scratch:
        WRITERS[form][1](cameras, scratch)
