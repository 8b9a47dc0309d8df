"""A mesh's seeded reference, auxiliary and true orbit views, traced by Embree through trimesh."""

import json
import sys
import zlib

import numpy as np
import torch
import trimesh
from harness import PACK
from PIL import Image
from scipy.spatial.transform import Rotation
from trimesh.ray.ray_pyembree import RayMeshIntersector

from warphammer.files.caches import save_cache
from warphammer.geometry.lift import lift
from warphammer.prior.align import align
from warphammer.prior.fuse import fuse

sys.path.append(str(PACK / "tests"))
from surveys import surveyed

ROOM, DISTANCE, FOCAL = 4.0, 1.7, 1.25  # in the object's diagonals; and in frame heights


class Stage:
    """The object at the origin of a room whose Y is down."""

    def __init__(self, path, up, size, random):
        self.mesh = mesh = trimesh.load_mesh(path, process=False)
        mesh.apply_translation(-mesh.bounds.mean(0)).apply_scale(1 / mesh.scale)
        mesh.apply_transform(trimesh.geometry.align_vectors(np.eye(3)["xyz".index(up)], [0, -1, 0]))
        self.tracer, self.phases = RayMeshIntersector(mesh), random.uniform(0, 6, (2, 3))
        (width, height), focal = size, FOCAL * min(size)
        self.lens = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
        x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
        self.rays = np.stack([x, y, np.ones_like(x)], 2) @ np.linalg.inv(self.lens).T

    def shoot(self, pose, studio=False):
        """Colours, z-depth and the object's mask."""
        rays, eye = self.rays.reshape(-1, 3) @ pose[:3, :3].T + 1e-12, pose[:3, 3]
        walls = np.array([[-ROOM] * 3, [ROOM, self.mesh.bounds[1, 1], ROOM]])
        depth = ((walls[:, None] - eye) / rays).max(0).min(1)
        points = eye + rays * depth[:, None]
        waves = np.sin(points * 3 + self.phases[0]) + 0.4 * np.sin(points * 11 + self.phases[1])
        colours = np.ones_like(points) if studio else 0.5 + 0.08 * (waves + waves.sum(1)[:, None])
        places, hit, faces = self.tracer.intersects_location(
            np.broadcast_to(eye, rays.shape), rays, multiple_hits=False
        )
        colours[hit], depth[hit] = self._paint(places, faces), (places - eye) @ pose[:3, 2]
        mask, shape = np.isin(np.arange(len(rays)), hit), self.rays.shape
        image = (colours.clip(0, 1) * 255).round().astype(np.uint8).reshape(shape)
        return image, depth.reshape(shape[:2]).astype(np.float32), mask.reshape(shape[:2])

    def _paint(self, places, faces):
        mesh, visual = self.mesh, self.mesh.visual
        weights = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], places)[..., None]
        if visual.kind == "texture" and visual.uv is not None:
            uv = np.nan_to_num((visual.uv[mesh.faces[faces]] * weights).sum(1))
            if (colours := visual.material.to_color(uv)) is not None:
                return np.reshape(colours, (-1, 4))[:, :3] / 255
        if visual.kind == "vertex":
            return (visual.vertex_colors[mesh.faces[faces], :3] * weights).sum(1) / 255
        return np.repeat(0.6 - 0.3 * mesh.face_normals[faces, 1:2], 3, 1)


def looking(yaw, pitch):
    """A camera that looks down at the origin. More yaw takes it to the right."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xy", [-pitch, -yaw], degrees=True).as_matrix()
    pose[:3, 3] = -DISTANCE * pose[:3, 2]
    return pose


def render_case(mesh, name, folder, options):
    random = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
    stage = Stage(mesh, options.up, options.size, random)
    start, angle, pitch, aside, above = random.uniform([0, 100, 10, -20, 5], [360, 190, 25, 20, 30])
    poses = np.array([looking(start + a, pitch) for a in np.linspace(0, angle, options.frames)])
    other = looking(start + angle + aside, above)
    photo, aux = stage.shoot(poses[0]), stage.shoot(other, studio=True)
    folder.mkdir()
    pictures = {"photo": photo[0], "mask": photo[2], "aux": aux[0], "aux_mask": aux[2]}
    for key, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / f"{key}.png")
    frames, masks = zip(*(stage.shoot(pose)[::2] for pose in poses), strict=True)
    np.savez_compressed(folder / "truth.npz", frames=frames, masks=masks)
    relative = np.linalg.inv(poses[0]) @ [*poses, other]
    np.savez(folder / "cameras.npz", camera_poses=relative[:-1], intrinsics=stage.lens)

    cache = lift(*map(torch.tensor, (*photo[:2], stage.lens)))
    save_cache(cache, folder / "cache.safetensors")
    marked = fuse(cache, torch.tensor(photo[2]))
    aligned = align(marked, *surveyed([photo, aux], relative[[0, -1]], stage.lens)).cache
    save_cache(aligned, folder / "aux_cache.safetensors")
    stage.mesh.copy().apply_transform(np.diag([2, -2, -2, 1])).export(folder / "mesh.glb")
    fov = np.degrees(2 * np.arctan(stage.lens[0, 2] / stage.lens[0, 0]))
    numbers = {"angle": angle, "fov": fov, "frames": options.frames}
    (folder / "numbers.json").write_text(json.dumps(numbers), encoding="utf-8")
