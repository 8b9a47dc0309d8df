// Camera Path's editor. The node's widgets are its whole state, and the server does all path maths.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, clamp, commit, element, fileUrl, setWidget, widget } from "./dom.mjs";
import { Inspector } from "./inspector.mjs";
import { Outside } from "./outside.mjs";
import { LEVELS, Painter } from "./painter.mjs";
import { Timeline } from "./timeline.mjs";
import { project } from "./vectors.mjs";
import { Viewfinder } from "./viewfinder.mjs";

const SLOW = 40; // milliseconds between frames, past which detail is lowered
const EMPTY = '{"version":1}';

export class Editor {
  static output = "warphammer_scene";
  static width = 620;
  static height = 380;

  painter;
  answer;
  rig;
  frame = 0;
  selected = 0;
  #history = [];
  #asked;
  #edit;
  #busy = false;
  #level = 0;
  #request;
  #moving = 0;
  #drawn = 0;
  #rest;
  #playing;
  #pressed = false;
  #keyed = false; // the path is edited, but the move widget does not say so yet

  constructor(node) {
    this.node = node;
    this.outside = new Outside(this);
    this.viewfinder = new Viewfinder(this);
    this.timeline = new Timeline(this);
    this.inspector = new Inspector(this, widget(node, "easing").options.values);
    this.status = element("span", { className: "status" });
    this.play = button("Play", "Play the move", () => this.#togglePlay());
    this.pivot = button("Pivot", "Then click on the scene. Shift-click here for the automatic one.", (event) =>
      event.shiftKey ? this.#setPivot(undefined) : this.pivot.classList.toggle("on"),
    );
    const tools = [
      this.play,
      button("Add key", "Add a keyframe at the playhead", () => this.#addKey()),
      button("Delete key", "Delete the chosen keyframe", () => this.gesture()({ remove: true })),
      this.pivot,
      button("Undo", "Undo the last edit here", () => this.#undo()),
      button("Load scene", "Run the graph as far as this node", () => this.#run()),
    ];
    this.root = element(
      "div",
      { className: "warphammer editor" },
      element("div", { className: "views" }, this.outside.canvas, this.viewfinder.canvas),
      this.timeline.canvas,
      element("div", { className: "tools" }, ...tools, this.status),
      this.inspector.root,
    );
    this.root.dataset.captureWheel = "true";
    for (const name of ["pointerdown", "pointerup", "pointercancel"]) {
      const pressed = (event) => name === "pointerdown" && event.target.tagName === "CANVAS";
      this.root.addEventListener(name, (event) => this.#settle(pressed(event)), true);
    }
    this.status.textContent = "Load the scene to see the warp.";
    new ResizeObserver(() => this.redraw()).observe(this.viewfinder.canvas);
  }

  async show(scene) {
    try {
      if (scene.file !== this.painter?.scene.file || this.painter.gl.isContextLost()) {
        const response = await fetch(fileUrl(scene.file));
        if (!response.ok) throw new Error("Load the scene again.");
        const content = await response.arrayBuffer();
        if (!this.node.graph) return;
        this.painter?.release();
        this.painter = new Painter(scene, content);
      }
      this.painter.scene = scene;
      this.#asked = undefined;
    } catch (error) {
      this.status.textContent = error.message;
    }
  }

  release() {
    this.painter?.release();
    this.painter = this.answer = this.#playing = undefined;
  }

  /** Asks the server for the cameras, if a widget has changed or an edit waits. */
  async follow() {
    if (this.#busy || !this.painter || (!this.#edit && this.#asked === this.#signature())) return;
    const edit = this.#edit;
    [this.#busy, this.#edit, this.#asked] = [true, undefined, this.#signature()];
    try {
      const question = this.#question(edit);
      const body = JSON.stringify(question);
      const response = await api.fetchApi("/warphammer/path", { method: "POST", body });
      const answer = await response.json();
      if (answer.error) throw new Error(answer.error);
      if (this.painter) this.#accept(question.rig, answer, edit);
    } catch (error) {
      this.status.textContent = error.message;
    }
    this.#busy = false;
    this.follow();
  }

  /** A function for the edits of one drag or click, which are undone together. */
  gesture() {
    let first = true;
    return (edit) => {
      if (!this.answer) return;
      if (first) this.#remember();
      [first, this.#edit] = [false, edit];
      this.follow();
    };
  }

  frameAt(time) {
    const found = this.answer.times.findIndex((each) => each > time - 1e-4);
    return found < 0 ? this.answer.times.length - 1 : found;
  }

  seek(frame) {
    this.frame = frame;
    this.redraw(true);
  }

  select(index) {
    this.selected = index;
    this.seek(this.frameAt(this.answer.keys[index].time));
  }

  /** While Pivot is on, makes the photo's point under a click the pivot. */
  clicked(camera, [x, y]) {
    if (!this.pivot.classList.contains("on")) return;
    const { points, scene } = this.painter;
    let best;
    for (let n = 0; n < scene.parts[0].count; n++) {
      const point = Array.from(points.subarray(3 * n, 3 * n + 3));
      const [px, py, z] = project(camera, point);
      const rank = z * (1 + Math.hypot(px - x, py - y) / 300);
      const near = z > 0 && Math.hypot(px - x, py - y) < 6 && 0 < point[2] && point[2] < scene.sky;
      if (near && !(best?.rank < rank)) best = { point, rank };
    }
    if (!best) return;
    const [[fx, , cx], [, fy, cy]] = scene.rig.intrinsics;
    const pixel = [(fx * best.point[0]) / best.point[2] + cx, (fy * best.point[1]) / best.point[2] + cy];
    this.#setPivot(pixel.map((value, n) => Number(clamp(value / scene.rig.size[n], 0, 1).toFixed(4))));
  }

  /** While things are `moving`, detail falls until frames come fast enough. */
  redraw(moving = false) {
    if (moving) {
      this.#moving = performance.now();
      clearTimeout(this.#rest);
      this.#rest = setTimeout(() => {
        this.outside.stale = true;
        this.redraw();
      }, 260);
    }
    this.#request ??= requestAnimationFrame((now) => {
      this.#request = undefined;
      if (this.answer) this.#draw(now);
    });
  }

  #draw(now) {
    const { answer } = this;
    if (this.#playing) {
      const share = (((now - this.#playing) / 1000) * answer.fps) / answer.frames;
      this.seek(Math.floor((Math.max(share, 0) % 1) * answer.cameras.length));
    }
    const moving = performance.now() - this.#moving < 250;
    if (moving && now - this.#drawn > SLOW && now - this.#drawn < 250) {
      this.#level = Math.min(this.#level + 1, LEVELS - 1);
    }
    this.#drawn = moving ? now : 0;
    const level = moving ? this.#level : 0;
    if (!moving) {
      this.#level = Math.max(this.#level - 1, 0);
      this.#measure();
    }
    for (const part of [this.outside, this.viewfinder, this.timeline, this.inspector]) part.draw(level);
    const number = 1 + Math.round((this.frame * (answer.frames - 1)) / Math.max(1, answer.cameras.length - 1));
    this.status.textContent = `${number} / ${answer.frames}, fov ${answer.cameras[this.frame].fov.toFixed(0)}°`;
  }

  #measure() {
    if (!this.answer || performance.now() - this.#moving < 250) return;
    if (this.timeline.measure()) setTimeout(() => this.#measure(), 10);
    this.timeline.draw();
  }

  #values() {
    const own = this.node.widgets.filter(({ name }) => name === "path" || /^move\b/.test(name));
    return own.map(({ name, value }) => [name, value]);
  }

  #signature() {
    return JSON.stringify(this.node.widgets.filter((each) => each.serialize !== false).map((each) => each.value));
  }

  #script() {
    return JSON.parse(widget(this.node, "path").value.trim() || EMPTY);
  }

  #question({ change, remove, ...asked } = {}) {
    const script = this.#script();
    const moves = this.#values().filter(([name]) => name !== "path");
    let move = Object.fromEntries(moves.map(([name, value]) => [name.replace("move.", ""), value]));
    if (this.#keyed) move = { move: "keyframes" };
    if (change || remove) {
      script.keys = this.answer.keys.map((key, n) => (n === this.selected ? { ...key, ...change } : key));
      script.keys = script.keys.filter((_, n) => !remove || n !== this.selected);
      move = { move: "keyframes" };
    }
    const named = ["video_model", "frames", "easing"].map((name) => [name, widget(this.node, name).value]);
    const rig = { ...this.painter.scene.rig, pivot: this.#pivotAt(script.pivot) };
    return { ...Object.fromEntries(named), ...asked, rig, move, path: JSON.stringify(script) };
  }

  /** The pivot that the node itself found for this place, or else the nearest point drawn. */
  #pivotAt(place) {
    const { points, scene } = this.painter;
    if (!place) return scene.rig.pivot;
    if (String(place) === String(scene.picked?.place)) return scene.picked.pivot;
    const [x, y] = scene.grid.map((cells, n) => Math.round(clamp(place[n], 0, 1) * (cells - 1)));
    const first = 3 * (y * scene.grid[0] + x);
    return Array.from(points.subarray(first, first + 3));
  }

  #accept(rig, answer, edit) {
    if (edit) {
      setWidget(this.node, "path", answer.path);
      this.#keyed = true;
      this.#settle(this.#pressed);
      this.#asked = this.#signature();
    }
    this.outside.stale ||= String(rig.pivot) !== String(this.rig?.pivot) || !edit;
    Object.assign(this, { rig, answer });
    this.frame = Math.min(this.frame, answer.cameras.length - 1);
    this.selected = clamp(this.selected, 0, answer.keys.length - 1);
    if (edit?.insert) this.selected = answer.keys.findIndex((key) => key.time > edit.insert - 1e-4);
    if (edit && answer.keys.length) this.select(this.selected);
    this.timeline.restart();
    this.redraw(true);
  }

  /** Leaving a preset takes its widgets away and shifts the views, so that waits for the release. */
  #settle(pressed) {
    this.#pressed = pressed;
    if (pressed || !this.#keyed) return;
    this.#keyed = false;
    this.#write([["move", "keyframes"]]);
  }

  /** Choosing a move adds and removes widgets; the node keeps its size all the same. */
  #write(values) {
    const size = [...this.node.size];
    for (const [name, value] of values) setWidget(this.node, name, value);
    this.node.setSize([size[0], Math.max(size[1], this.node.computeSize()[1])]);
    commit();
  }

  #remember() {
    this.#history = [...this.#history.slice(-99), this.#values()];
  }

  #undo() {
    this.#write(this.#history.pop() ?? []);
  }

  #setPivot(pivot) {
    this.#remember();
    this.pivot.classList.remove("on");
    this.#write([["path", JSON.stringify({ ...this.#script(), pivot })]]);
  }

  #addKey() {
    if (!this.answer) return;
    const { times, keys } = this.answer;
    const taken = (time) => time < 1e-3 || keys.some((key) => Math.abs(key.time - time) < 1e-3);
    // On a keyframe, or on the photo, the new one goes halfway to the neighbour.
    const known = [0, ...keys.map((key) => key.time)];
    const now = times[this.frame];
    const neighbour = known.find((time) => time > now + 1e-3) ?? (now < 0.999 ? 1 : known.at(-2));
    this.gesture()({ insert: taken(now) ? (now + neighbour) / 2 : now });
  }

  #togglePlay() {
    this.#playing = this.#playing ? undefined : performance.now();
    this.play.textContent = this.#playing ? "Pause" : "Play";
    this.redraw();
  }

  #run() {
    const find = (graph) =>
      graph.nodes.flatMap((each) => {
        if (each === this.node) return [String(each.id)];
        return each.subgraph ? find(each.subgraph).map((id) => `${each.id}:${id}`) : [];
      });
    app.queuePrompt(0, 1, find(app.rootGraph ?? app.graph));
  }
}
