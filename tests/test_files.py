from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import trimesh
from PIL import ExifTags, Image
from scenes import psnr

from warphammer.errors import InputError
from warphammer.files.access import writing
from warphammer.files.caches import load_cache, save_cache
from warphammer.files.cameras import read_cameras
from warphammer.files.meshes import read_mesh
from warphammer.files.pictures import read_depth, read_mask, read_photo
from warphammer.prior.fuse import fuse

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def picture(scene):
    return Image.fromarray(scene.shoot().image)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("RGB", "jpg"),
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("RGBA", "png"),
        ("P", "gif"),
        ("RGB", "webp"),
    ],
)
def test_photos_in_any_mode(picture, tmp_path, mode, suffix):
    path = tmp_path / f"фото 写真.{suffix}"
    (picture.quantize() if mode == "P" else picture.convert(mode)).save(path, quality=98)
    assert psnr(read_photo(path).image, picture) > 33


def test_grey_16_bit_and_transparent_photos(picture, tmp_path):
    grey = np.array(picture.convert("L"))
    Image.fromarray(grey).save(tmp_path / "8.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "16.png")
    for name in ("8.png", "16.png"):
        np.testing.assert_array_equal(read_photo(tmp_path / name).image, np.dstack([grey] * 3))
    Image.new("RGBA", (4, 4), (10, 20, 30, 0)).save(tmp_path / "clear.png")
    assert (read_photo(tmp_path / "clear.png").image == 255).all()


def test_a_phone_jpeg_is_turned_upright_and_gives_its_lens(picture, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 18
    sideways, gain_map = picture.rotate(90, expand=True), Image.new("RGB", (8, 8))
    sideways.save(
        tmp_path / "a.jpg", "MPO", exif=exif, quality=98, save_all=True, append_images=[gain_map]
    )
    photo = read_photo(tmp_path / "a.jpg")
    assert psnr(photo.image, picture) > 33
    assert photo.fov == pytest.approx(90)  # 18 mm across a 36 mm frame


def test_an_animation_is_refused(picture, tmp_path):
    picture.save(tmp_path / "a.gif", save_all=True, append_images=[picture.rotate(9)])
    with pytest.raises(InputError, match="several frames"):
        read_photo(tmp_path / "a.gif")


def test_masks_however_they_are_saved(scene, tmp_path):
    mask = scene.shoot().mask
    byte = mask.astype(np.uint8)
    palette = Image.fromarray(byte).convert("P")
    palette.putpalette([0, 0, 0, 128, 0, 0])
    forms = [mask, byte, byte * 255, byte.astype(np.uint16) * 65535, np.dstack([byte * 255] * 3)]
    forms += [
        np.dstack([scene.shoot().image, byte * 255]),
        np.dstack([byte * 255] * 3 + [byte * 0 + 255]),
    ]
    for form in [*map(Image.fromarray, forms), palette]:
        form.save(tmp_path / "mask.png")
        np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), mask)


def test_depth_files_and_their_usual_kinds(scene, tmp_path):
    depth = scene.shoot().depth
    nearness = (1 / depth - 1 / depth.max()) / np.ptp(1 / depth)
    np.save(tmp_path / "a.npy", np.asfortranarray(depth.astype(">f8"))[None, ..., None])
    Image.fromarray(depth).save(tmp_path / "a.tif")
    Image.fromarray((depth * 1000).round().astype(np.uint16)).save(tmp_path / "mm.png")
    Image.fromarray((nearness * 65535).round().astype(np.uint16)).save(tmp_path / "16.png")
    Image.fromarray((nearness * 255).round().astype(np.uint8)).convert("RGB").save(
        tmp_path / "8.png"
    )
    for name in ("a.npy", "a.tif", "mm.png", "16.png", "8.png"):
        values, kind = read_depth(tmp_path / name)
        assert kind == ("inverse" if name[0].isdigit() else "metric")
        np.testing.assert_allclose(values, nearness if kind == "inverse" else depth, atol=2e-3)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]), allow_pickle=True)
    np.savez(tmp_path / "a.npz", camera_poses=np.array([{}]))
    for read, name in ((read_depth, "a.npy"), (read_cameras, "a.npz")):
        with pytest.raises(InputError, match=r"(?i)object"):
            read(tmp_path / name)


def test_cameras_are_taken_relative_to_the_first(scene, tmp_path):
    poses = scene.orbit(0, 40).poses.numpy()
    np.savez(tmp_path / "a.npz", camera_poses=scene.to_room @ poses, intrinsics=scene.k)
    cameras = read_cameras(tmp_path / "a.npz")
    np.testing.assert_allclose(cameras.poses, poses, atol=1e-5)
    np.testing.assert_allclose(cameras.intrinsics, [scene.k] * 2)


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb"])
def test_meshes_keep_their_colours(tmp_path, suffix):
    box = trimesh.creation.box()
    box.visual.vertex_colors = [55, 255, 0, 255]
    box.export(tmp_path / f"a.{suffix}")
    mesh = read_mesh(tmp_path / f"a.{suffix}")
    red = 0.5 if suffix == "glb" else 55 / 255  # glTF's colours are linear
    assert len(mesh.faces) == 12
    np.testing.assert_allclose(mesh.colours, [[red, 1, 0]] * 8, atol=0.005)


def test_a_textured_mesh_and_a_point_cloud(tmp_path, picture):
    visual = trimesh.visual.TextureVisuals(uv=[[0, 1], [1, 1], [0, 0.25]], image=picture)
    trimesh.Trimesh(np.eye(3), [[0, 1, 2]], visual=visual).export(tmp_path / "a.glb")
    mesh = read_mesh(tmp_path / "a.glb")
    np.testing.assert_array_equal(mesh.texture, picture)
    np.testing.assert_allclose(mesh.uvs, [[0, 0], [1, 0], [0, 0.75]])
    trimesh.PointCloud(np.eye(3)).export(tmp_path / "a.ply")
    with pytest.raises(InputError, match="no faces"):
        read_mesh(tmp_path / "a.ply")


def test_a_cache_comes_back_whole(scene, tmp_path):
    cache = fuse(scene.cache(), scene.mask(), scene.mesh())
    cache = replace(cache, aux=(replace(cache.photo, image=cache.photo.image[..., :1]),))
    save_cache(cache, tmp_path / "é.safetensors")
    loaded = load_cache(tmp_path / "é.safetensors")
    for part in (lambda c: c.photo, lambda c: c.mesh, lambda c: c.aux[0]):
        torch.testing.assert_close(vars(part(loaded)), vars(part(cache)), rtol=0, atol=0)


def test_a_version_1_cache_opens():
    cache = load_cache(FIXTURES / "version1.cache.safetensors")
    assert (cache.photo.size, int(cache.photo.mask.sum()), len(cache.aux)) == ((8, 6), 4, 1)
    assert cache.photo.depth[0].isinf().all()
    assert cache.mesh.faces.tolist() == [[0, 1, 2]]
    assert cache.mesh.texture.shape == (2, 2, 3)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [(None, "not a WarpHammer cache"), ({"format": "warphammer-cache", "version": "2"}, "Update")],
)
def test_other_safetensors_files_are_named(tmp_path, metadata, cause):
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "a", metadata)
    with pytest.raises(InputError, match=cause):
        load_cache(tmp_path / "a")


@pytest.mark.parametrize("seed", range(5))
def test_any_truncated_file_is_named(scene, picture, tmp_path, seed):
    makers = {
        "a.jpg": (picture.save, read_photo),
        "a.png": (picture.save, read_mask),
        "a.npy": (lambda p: np.save(p, scene.shoot().depth), read_depth),
        "a.npz": (lambda p: np.savez(p, camera_poses=np.eye(4)), read_cameras),
        "a.ply": (trimesh.creation.icosphere().export, read_mesh),
        "a.glb": (trimesh.creation.icosphere().export, read_mesh),
        "a.safetensors": (lambda p: save_cache(scene.cache(), p), load_cache),
    }
    for name, (make, read) in makers.items():
        make(path := tmp_path / name)
        data = path.read_bytes()
        path.write_bytes(data[: int(len(data) * np.random.default_rng(seed).uniform(0, 0.95))])
        with pytest.raises(InputError, match=name):
            read(path)


def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    (target := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out", "old")]
