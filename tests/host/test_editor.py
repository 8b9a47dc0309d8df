"""The editors in Chromium, in both node renderers."""

import json

import numpy as np
import pytest
from comfy_server import PromptError
from scenes import Scene, iou

from warphammer.files.caches import load_cache, save_cache
from warphammer.files.cameras import read_cameras
from warphammer.geometry.cameras import Size
from warphammer.geometry.paths import camera_path, orbit
from warphammer.prior.fuse import fuse
from warphammer.render.compose import flatten
from warphammer.render.preview import preview
from warphammer.render.warp import render_warp

BUILD = """async () => {
  await app.loadGraphData({ nodes: [], links: [], version: 0.4 });
  Object.assign(app.canvas.ds, { scale: 0.9, offset: [100, 160] });
  const add = (kind, pos) => {
    const node = LiteGraph.createNode(`WarpHammer${kind}`);
    node.pos = pos;
    app.graph.add(node);
    return node;
  };
  const [first, second] = [0, 660].map((x) => add("CameraPath", [x, 0]));
  const [cache, save] = [add("LoadCache", [1320, 0]), add("SaveCameras", [1320, 200])];
  cache.widgets[0].value = "input/editor.safetensors";
  for (const node of [first, second]) cache.connect(0, node, 0);
  first.connect(0, save, 0);
  first.widgets.find((each) => each.name === "move.angle").value = 90;
  await app.queuePrompt(0);
}"""
FIRST, SECOND = (f"app.graph.getNodeById({n}).warphammer" for n in (1, 2))


@pytest.fixture(scope="module", autouse=True)
def cache(server, scene):
    file = server.base / "input" / "editor.safetensors"
    save_cache(fuse(scene.cache(), scene.mask(), scene.mesh()), file)
    return load_cache(file)


@pytest.fixture
def editors(page):
    page.evaluate("app.refreshComboInNodes()")
    page.evaluate(BUILD)
    page.wait_for_function(f"() => Boolean({FIRST}.answer && {SECOND}.answer)")
    page.wait_for_timeout(600)
    return page


def on_screen(page, point):
    """Where the first editor's outside view shows a point of the scene."""
    return page.evaluate(
        f"""async (point) => {{
          const {{ project }} = await import("/extensions/ComfyUI-WarpHammer/vectors.mjs");
          const {{ camera, canvas }} = {FIRST}.outside;
          const [[x, y], box] = [project(camera, point), canvas.getBoundingClientRect()];
          const zoom = box.width / canvas.width;
          return [box.left + x * zoom, box.top + y * zoom];
        }}""",
        list(map(float, point)),
    )


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def path_of(page, node=1):
    return page.evaluate(f"app.graph.getNodeById({node}).widgets.find(w => w.name == 'path').value")


def test_a_dragged_key_moves_the_camera_and_survives_a_reload(editors, server, scene):
    page, before = editors, server.call("/history").keys()
    start, end = (scene.orbit(angle).poses[0, :3, 3] for angle in (90, 40))
    drag(page, on_screen(page, start), on_screen(page, end))
    page.wait_for_function(f"() => Math.abs({FIRST}.answer.keys[0].orbit - 40) < 2")
    assert server.call("/history").keys() == before and path_of(page, 2) == ""

    outputs = server.run(page.evaluate("async () => (await app.graphToPrompt()).output"))["outputs"]
    file = server.base / "output" / "warphammer" / outputs["4"]["files"][0]["filename"]
    assert (read_cameras(file).poses[-1, :3, 3] - end).norm() < 0.1

    page.locator(".editor").first.get_by_role("button", name="Add key").click()
    page.wait_for_function(f"() => {FIRST}.answer.keys.length == 2")
    page.locator(".editor").first.get_by_role("button", name="Undo").click()
    page.wait_for_function(f"() => {FIRST}.answer.keys.length == 1")

    path, workflow = path_of(page), page.evaluate("JSON.stringify(app.graph.serialize())")
    page.wait_for_timeout(1500)  # the host saves its draft after a pause
    page.reload()
    page.wait_for_function("() => Boolean(window.app?.canvas?.graph?.getNodeById(1))")
    assert path_of(page) == path
    page.evaluate("w => app.loadGraphData(w)", json.loads(workflow))
    inputs = page.evaluate("async () => (await app.graphToPrompt()).output")["1"]["inputs"]
    assert (inputs["path"], inputs["move"]) == (path, "keyframes")


def test_the_live_view_is_the_warp_and_a_deleted_editor_frees_its_context(editors, cache):
    page = editors
    truth = flatten(render_warp(cache, camera_path(cache, orbit(360), 97)[::16])).depth > 0
    for frame, covered in zip(range(0, 97, 16), truth, strict=True):
        view = f"{SECOND}.answer.cameras[{frame}], [240, 160], [240, 160], 0"
        live = page.evaluate(f"Array.from({SECOND}.painter.covered({view}))")
        assert iou(np.reshape(live, (160, 240))[::-1] > 0, covered) >= 0.9
    lost = page.evaluate(
        f"""() => {{
          const contexts = [{FIRST}, {SECOND}].map((each) => each.painter.gl);
          app.graph.remove(app.graph.getNodeById(2));
          return contexts.map((each) => each.isContextLost());
        }}"""
    )
    assert lost == [False, True]


def test_clicks_and_a_box_become_the_photos_pixels_and_reports_stay_text(page):
    page.evaluate(
        """async () => {
          await app.loadGraphData({ nodes: [], links: [], version: 0.4 });
          Object.assign(app.canvas.ds, { scale: 1, offset: [100, 160] });
          const kinds = ["LoadImage", "WarpHammerObjectSegment", "WarpHammerFitMesh"];
          const [photo, segment, fit] = kinds.map((kind, n) => {
            const node = Object.assign(LiteGraph.createNode(kind), { pos: [400 * n, 0] });
            app.graph.add(node);
            return node;
          });
          photo.widgets[0].value = "warphammer_coffee.png";
          photo.connect(0, segment, 0);
          fit.warphammer.show("<img src=x>");
        }"""
    )
    page.wait_for_timeout(1500)
    box = page.locator(".picker canvas").bounding_box()
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    page.mouse.click(*middle)
    drag(page, middle - 40, middle + 40)
    values = page.evaluate("app.graph.getNodeById(2).widgets.map(w => w.value)")
    (point,), corners = json.loads(values[0]), json.loads(values[2])
    assert list(point.values()) == pytest.approx([300, 200], abs=4)
    assert corners[0]["x"] < 250 and corners[1]["y"] > 250
    assert page.locator(".warphammer.report").text_content() == "<img src=x>"


def test_the_preview_of_a_large_photo_and_mesh_is_small(scene):
    large = Scene(size=Size(1800, 1200), focal=1700)
    assert len(preview(fuse(large.cache(), large.mask(), scene.mesh()))[0]) < 3e6


@pytest.mark.parametrize("body", [{}, [], {"rig": "../x"}, {"path": "x" * 200_000}])
def test_the_route_refuses_what_is_no_path(server, body):
    with pytest.raises(PromptError, match=r"not a camera path|too long"):
        server.call("/warphammer/path", body)
