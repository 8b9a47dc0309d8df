"""Caches as versioned safetensors files. docs/formats.md describes the layout."""

from pathlib import Path

import safetensors
from torch import Tensor

from ..errors import InputError
from ..geometry.cache import Cache, View
from ..geometry.mesh import Mesh
from .access import reading
from .tensors import write_tensors

FORMAT, VERSION = "warphammer-cache", 1
SUFFIX = ".cache.safetensors"


def save_cache(cache: Cache, path: Path) -> None:
    parts: dict[str, View | Mesh | None] = {"mesh": cache.mesh}
    for group, views in (("views", cache.views), ("aux", cache.aux)):
        parts |= {f"{group}.{index}": view for index, view in enumerate(views)}
    tensors = {
        f"{name}.{field}": value
        for name, part in parts.items()
        if part is not None
        for field, value in vars(part).items()
        if value is not None
    }
    write_tensors(tensors, {"format": FORMAT, "version": str(VERSION)}, path)


def load_cache(path: Path) -> Cache:
    with reading(path, "cache"), safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise InputError("It is not a WarpHammer cache. Choose a file that Save Cache wrote.")
        if int(metadata["version"]) > VERSION:
            raise InputError(f"It is a version {metadata['version']} cache. Update WarpHammer.")
        parts: dict[str, dict[str, Tensor]] = {}
        for key in file.keys():  # noqa: SIM118 (not a dict)
            name, field = key.rsplit(".", 1)
            # A copy: a mapped file could not be replaced or deleted on Windows.
            parts.setdefault(name, {})[field] = file.get_tensor(key).clone()

        def views(group: str) -> tuple[View, ...]:
            count = sum(name.startswith(f"{group}.") for name in parts)
            return tuple(View(**parts[f"{group}.{index}"]) for index in range(count))

        return Cache(
            views("views"), Mesh(**parts["mesh"]) if "mesh" in parts else None, views("aux")
        )
