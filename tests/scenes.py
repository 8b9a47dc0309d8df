"""An exact ray tracer for a ball or a box in a room. It shares no code with the library."""

from dataclasses import dataclass

import numpy as np
import torch
import trimesh
from scipy.spatial.transform import Rotation

from warphammer.geometry.cameras import CameraPath, Size
from warphammer.geometry.lift import lift
from warphammer.geometry.mesh import Mesh

BOX = np.array([0.3, 0.35, 0.18])  # half sides
BALL = 0.35
ROOM = 4.0


@dataclass
class Shot:
    image: np.ndarray
    depth: np.ndarray
    mask: np.ndarray


@dataclass
class Scene:
    """The object is at the room's origin, Y down. The world is the first camera, which sees it."""

    shape: str = "ball"
    pitch: float = 20
    roll: float = 0
    aside: float = 0
    distance: float = 2.2
    size: Size = Size(240, 160)  # noqa: RUF009
    focal: float = 230

    def __post_init__(self):
        turn = Rotation.from_euler("zxy", [self.roll, -self.pitch, 35], degrees=True).as_matrix()
        self.to_room = np.eye(4)
        self.to_room[:3, :3] = turn
        self.centre = np.array([self.aside, 0, self.distance])
        self.to_room[:3, 3] = -turn @ self.centre
        self.up = turn.T @ [0, -1, 0]
        width, height = self.size
        self.k = np.array([[self.focal, 0, width / 2], [0, self.focal, height / 2], [0, 0, 1]])

    def orbit(self, *degrees):
        poses = np.tile(np.eye(4), (len(degrees), 1, 1))
        turns = Rotation.from_rotvec(np.outer(degrees, self.up), degrees=True)
        poses[:, :3, :3], poses[:, :3, 3] = (
            turns.as_matrix(),
            self.centre - turns.apply(self.centre),
        )
        return self.path(poses)

    def path(self, poses):
        lens = torch.tensor(self.k).float().expand(len(poses), 3, 3)
        return CameraPath(torch.tensor(np.array(poses)).float(), lens, self.size)

    def shoot(self, path=None, frame=0):
        path = path or self.orbit(0)
        pose = self.to_room @ path.poses[frame].double().numpy()
        x, y = np.meshgrid(*(np.arange(side) + 0.5 for side in path.size))
        rays = (
            np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(path.intrinsics[frame].numpy()).T
        )
        rays, eye = rays @ pose[:3, :3].T + 1e-12, pose[:3, 3]
        walls = (np.array([[-ROOM] * 3, [ROOM, BALL, ROOM]])[:, None, None] - eye) / rays
        room = walls.max(0).min(-1)
        if self.shape == "ball":
            a, b, c = (rays**2).sum(-1), rays @ eye, eye @ eye - BALL**2
            mask = b * b > a * c
            hit = (-b - np.sqrt(np.abs(b * b - a * c))) / a
        else:
            slabs = (np.stack([-BOX, BOX])[:, None, None] - eye) / rays
            hit = slabs.min(0).max(-1)
            mask = hit < slabs.max(0).min(-1)
        depth = np.where(mask, hit, room)
        points = eye + rays * depth[..., None]
        colour = np.where(
            mask[..., None], _skin(points), 0.45 + 0.15 * np.sin(points * 5 + [0, 1, 2])
        )
        return Shot((colour * 255).round().astype(np.uint8), depth.astype(np.float32), mask)

    def cache(self, depth=None):
        shot = self.shoot()
        depth = shot.depth if depth is None else depth
        return lift(torch.tensor(shot.image), torch.tensor(depth), torch.tensor(self.k))

    def mask(self):
        return torch.tensor(self.shoot().mask)

    def mesh(self):
        if self.shape == "ball":
            solid = trimesh.creation.icosphere(4, BALL)
        else:
            solid = trimesh.creation.box(2 * BOX).subdivide_to_size(0.05)
        points = np.array(solid.vertices)
        posed = (points - self.to_room[:3, 3]) @ self.to_room[:3, :3]
        faces = torch.tensor(np.array(solid.faces))
        return Mesh(torch.tensor(posed).float(), faces, torch.tensor(_skin(points)).float())


def _skin(points):
    return np.array([0.8, 0.3, 0.15]) + 0.12 * np.sin(points * 9)


def iou(a, b):
    a, b = np.asarray(a), np.asarray(b)
    return (a & b).sum() / (a | b).sum()


def psnr(a, b):
    error = ((np.asarray(a, float) - np.asarray(b, float)) ** 2).mean()
    return 10 * np.log10(255**2 / max(error, 1e-12))


def degrees_between(a, b):
    return np.degrees(np.arccos(np.clip(a @ b / np.linalg.norm(a) / np.linalg.norm(b), -1, 1)))
