"""Mesh files."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..geometry.mesh import Mesh
from ..tensors import to_srgb
from .access import parsing, reading

KINDS = ("glb", "gltf", "obj", "ply", "stl", "off")


def read_mesh(path: Path) -> Mesh:
    """All parts of a GLB, OBJ, PLY or STL file as one mesh, in the file's own axes."""
    with reading(path, "mesh"):
        return _parse(path, path.suffix)


def mesh_from_bytes(content: bytes, kind: str) -> Mesh:
    """`read_mesh` for a file of that kind on its own: no file that it names is opened."""
    with parsing(f"3D file ({kind})", "mesh"):
        return _parse(io.BytesIO(content), kind)


def _parse(source: Path | io.BytesIO, kind: str) -> Mesh:
    import trimesh

    kind = kind.lower().lstrip(".")
    if kind not in KINDS:
        raise InputError(f"Its kind is not one of {', '.join(KINDS)}. Export it as GLB.")
    scene = trimesh.load_scene(source, kind, process=False)
    parts = [part for part in scene.dump() if len(getattr(part, "faces", ()))]
    if not parts:
        raise InputError("It has no faces. A mesh is needed; a point cloud will not do.")
    mesh: Any = parts[0] if len(parts) == 1 else trimesh.util.concatenate(parts)
    vertices = torch.from_numpy(np.array(mesh.vertices, np.float32))
    faces = torch.from_numpy(np.array(mesh.faces, np.int64))
    visual, colours, uvs, texture = mesh.visual, None, None, None
    if visual.kind == "texture":
        material = visual.material
        image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        if image is not None and visual.uv is not None:
            uvs = torch.from_numpy(np.float32([0, 1] + visual.uv * [1, -1]))
            texture = torch.from_numpy(np.array(image.convert("RGB")))
        else:
            colours = visual.vertex_attributes.get("color")
            if colours is None:
                colours = np.tile(material.main_color, (len(vertices), 1))
    elif visual.kind is not None:
        colours = visual.vertex_colors
    if colours is not None:
        white = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
        colours = torch.from_numpy(np.array(colours[:, :3], np.float32) / np.float32(white))
        if kind in ("glb", "gltf"):  # glTF's colours are linear
            colours = to_srgb(colours)
    return Mesh(vertices, faces, colours, uvs, texture)
