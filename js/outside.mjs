// The scene from outside, with the ground, the pivot, the path and the camera.
import { clamp, element, fitCanvas, onDrag } from "./dom.mjs";
import { cross, dot, eye, length, lookAt, plus, project, ray, unit } from "./vectors.mjs";

const PATH = "#6cb6ff";
const CHOSEN = "#ffc145";

export class Outside {
  canvas = element("canvas", {
    className: "outside",
    title: "Drag a keyframe to move it (Shift: up and down). Drag elsewhere to look around.",
  });
  #backdrop = element("canvas"); // the scene, which only changes when the viewer moves
  #view = { heading: 0.6, height: 0.65, distance: 3.4 };
  stale = true;

  constructor(editor) {
    this.editor = editor;
    onDrag(this.canvas, (place) => editor.answer && (this.#grabKey(place) ?? this.#look(place)));
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.#view.distance = clamp(this.#view.distance * 1.001 ** event.deltaY, 0.3, 30);
      this.#moved();
    };
  }

  /** Level axes at the pivot: right, ahead and up. */
  get #axes() {
    const { pivot, up } = this.editor.rig;
    const right = unit(cross(pivot, up));
    return [right, cross(up, right), up];
  }

  get camera() {
    const [{ pivot, up }, { heading, height, distance }] = [this.editor.rig, this.#view];
    const level = Math.cos(height);
    const shares = [level * Math.sin(heading), -level * Math.cos(heading), Math.sin(height)];
    const reach = distance * length(pivot);
    const from = this.#axes.reduce((sum, axis, n) => plus(sum, axis, reach * shares[n]), pivot);
    const { width, height: rows } = this.canvas;
    const focal = 1.25 * Math.min(width, 1.3 * rows);
    return lookAt(from, pivot, up, [focal, focal, width / 2, rows / 2]);
  }

  draw(level) {
    const { painter, answer, frame, selected, rig } = this.editor;
    const resized = fitCanvas(this.canvas);
    const [camera, size] = [this.camera, [this.canvas.width, this.canvas.height]];
    if (this.stale || resized) {
      [this.#backdrop.width, this.#backdrop.height] = size;
      painter.blit(this.#backdrop.getContext("2d"), [0, 0, ...size], camera, size, size, level, true);
      this.stale = false;
    }
    const pen = this.canvas.getContext("2d");
    const line = (points, colour, width = 1) => {
      Object.assign(pen, { strokeStyle: colour, lineWidth: width }).beginPath();
      let joined = false;
      for (const [x, y, z] of points.map((point) => project(camera, point))) {
        if (z > 0) pen[joined ? "lineTo" : "moveTo"](x, y);
        joined = z > 0;
      }
      pen.stroke();
    };
    const spot = (point, colour, radius) => {
      const [x, y, z] = project(camera, point);
      Object.assign(pen, { fillStyle: colour, strokeStyle: "#000", lineWidth: 1 }).beginPath();
      if (z > 0) pen.arc(x, y, radius, 0, 7);
      pen.fill();
      pen.stroke();
    };
    pen.clearRect(0, 0, ...size);
    const [reach, [right, ahead, up]] = [length(rig.pivot), this.#axes];
    const centre = plus(painter.scene.rig.pivot, up, -(painter.scene.floor ?? 0.25 * reach));
    for (let n = -5; n <= 5; n++) {
      for (const [a, b] of [[right, ahead], [ahead, right]]) {
        const middle = plus(centre, a, (n * reach) / 4);
        line([-1.25, 0, 1.25].map((end) => plus(middle, b, end * reach)), "#ffffff22");
      }
    }
    pen.drawImage(this.#backdrop, 0, 0);
    line(answer.cameras.map(eye), PATH, 2);
    const now = answer.cameras[frame];
    const [width, height] = answer.size;
    const corners = [[0, 0], [width, 0], [width, height], [0, height], [0, 0]].map((pixel) =>
      plus(eye(now), ray(now, pixel), 0.25 * reach),
    );
    line(corners, "#fff", 1.5);
    corners.forEach((corner) => line([eye(now), corner], "#ffffffaa"));
    spot(rig.pivot, "#ff5d73", 4);
    spot([0, 0, 0], "#fff", 3);
    answer.keyCameras.forEach((key, n) => spot(eye(key), n === selected ? CHOSEN : PATH, 6));
  }

  #moved() {
    this.stale = true;
    this.editor.redraw(true);
  }

  #look(start) {
    const before = { ...this.#view };
    return {
      move: ([x, y]) => {
        this.#view.heading = before.heading - (x - start[0]) / 100;
        this.#view.height = clamp(before.height + (y - start[1]) / 100, -1.5, 1.5);
        this.#moved();
      },
      end: (moved, place) => moved || this.editor.clicked(this.camera, place),
    };
  }

  #grabKey(start) {
    const [{ editor, camera }, { up }] = [this, this.editor.rig];
    const places = editor.answer.keyCameras.map(eye);
    const gaps = places.map((each) => project(camera, each)).map(([x, y]) => Math.hypot(x - start[0], y - start[1]));
    const index = gaps.lastIndexOf(Math.min(...gaps));
    if (!(gaps[index] < 11)) return undefined;
    editor.select(index);
    const [from, sight] = [places[index], unit(ray(camera, start))];
    const edit = editor.gesture();
    return {
      move: (place, { shiftKey }) => {
        const level = !shiftKey && Math.abs(dot(sight, up)) > 0.12;
        const normal = level ? up : plus(sight, up, -dot(sight, up));
        const way = ray(camera, place);
        const far = dot(plus(from, eye(camera), -1), normal) / dot(way, normal);
        if (!(far > 0 && far < 100 * length(editor.rig.pivot))) return;
        const hit = plus(eye(camera), way, far);
        const position = shiftKey ? plus(from, up, dot(plus(hit, from, -1), up)) : hit;
        edit({ place: { index, position } });
      },
    };
  }
}
