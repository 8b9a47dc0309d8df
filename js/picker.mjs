// Object Segment's picture: click to add points, drag a box, and see the mask.
import { button, clamp, commit, element, fileUrl, fitCanvas, onDrag, setWidget, widget } from "./dom.mjs";

const COLOURS = { points: "#3ddc84", background_points: "#ff5d73", corners: "#ffc145" };

export class Picker {
  static output = "warphammer_selection";
  static width = 340;
  static height = 260;

  canvas = element("canvas", {
    title: "Click the object. Shift-click or right-click what is not it. Drag a box about it.",
  });
  #picture = new Image();
  #size;
  #source;
  #state;

  constructor(node) {
    this.node = node;
    const clear = () => {
      Object.keys(COLOURS).forEach((name) => setWidget(node, name, ""));
      commit();
    };
    const tools = element("div", { className: "tools" }, button("Clear", "Find the object unaided", clear));
    this.root = element("div", { className: "warphammer picker" }, this.canvas, tools);
    this.#picture.onload = () => this.#draw();
    onDrag(this.canvas, (place, event) => this.#picture.naturalWidth && this.#press(place, event));
  }

  show({ file, size }) {
    [this.#size, this.#picture.src] = [size, fileUrl(file)];
  }

  follow() {
    // Until there is a mask for it, show the file of a Load Image that feeds this node.
    const loader = this.node.getInputNode?.(0);
    const name = loader?.comfyClass === "LoadImage" ? String(widget(loader, "image").value) : undefined;
    if (name && name !== this.#source && (this.#source || !this.#size)) {
      const [, folder, file, type] = name.match(/^(?:(.*)\/)?(.*?)(?: \[(\w+)\])?$/s);
      [this.#size, this.#picture.src] = [undefined, fileUrl(file, type ?? "input", folder)];
    }
    this.#source = name;
    const state = JSON.stringify(Object.keys(COLOURS).map((each) => this.#read(each)));
    if (fitCanvas(this.canvas) || state !== this.#state) this.#draw();
    this.#state = state;
  }

  /** The photo's size, its scale in the canvas, and its corner there. */
  get #layout() {
    const size = this.#size ?? [this.#picture.naturalWidth, this.#picture.naturalHeight];
    const room = [this.canvas.width, this.canvas.height];
    const scale = Math.min(room[0] / size[0], room[1] / size[1]);
    return { size, scale, corner: size.map((side, n) => (room[n] - side * scale) / 2) };
  }

  #read(name) {
    try {
      const points = JSON.parse(widget(this.node, name).value || "[]");
      return points.map((point) => (Array.isArray(point) ? point : [point.x, point.y]));
    } catch {
      return []; // the node says what is wrong with it when it runs
    }
  }

  #write(name, points) {
    setWidget(this.node, name, points.length ? JSON.stringify(points.map(([x, y]) => ({ x, y }))) : "");
    this.#draw();
  }

  #draw() {
    const [pen, { size, scale, corner }] = [this.canvas.getContext("2d"), this.#layout];
    pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    if (!this.#picture.naturalWidth) return;
    pen.drawImage(this.#picture, ...corner, size[0] * scale, size[1] * scale);
    for (const [name, colour] of Object.entries(COLOURS)) {
      const places = this.#read(name).map((point) => point.map((value, n) => value * scale + corner[n]));
      Object.assign(pen, { fillStyle: colour, strokeStyle: colour, lineWidth: 2 });
      if (name === "corners" && places.length === 2) {
        pen.strokeRect(...places[0], places[1][0] - places[0][0], places[1][1] - places[0][1]);
      }
      for (const [x, y] of places) pen.fill(new Path2D(`M${x - 5} ${y}a5 5 0 1 0 0 -0.01`));
    }
  }

  #press(start, { shiftKey, button: which }) {
    const { size, scale, corner } = this.#layout;
    const pixel = (place) => place.map((value, n) => Math.round(clamp((value - corner[n]) / scale, 0, size[n] - 1)));
    const apart = ([x, y]) => Math.hypot(x - pixel(start)[0], y - pixel(start)[1]) * scale > 7;
    return {
      move: (place) => this.#write("corners", [pixel(start), pixel(place)]),
      end: (moved) => {
        if (moved) return;
        const hit = ["points", "background_points"].find((name) => !this.#read(name).every(apart));
        const name = hit ?? (shiftKey || which === 2 ? "background_points" : "points");
        this.#write(name, hit ? this.#read(name).filter(apart) : [...this.#read(name), pixel(start)]);
      },
    };
  }
}
