// The warp through the camera, live. Holes show the canvas's stripes.
import { clamp, element, fitCanvas, onDrag } from "./dom.mjs";

export class Viewfinder {
  canvas = element("canvas", {
    className: "viewfinder",
    title: "Drag to orbit the chosen keyframe (Shift: aim it). Stripes are what the model must invent.",
  });

  constructor(editor) {
    this.editor = editor;
    onDrag(this.canvas, (start, { shiftKey }) => editor.answer && this.#steer(start, shiftKey));
  }

  /** Where the frame lies in the canvas. */
  get #box() {
    const [{ width, height }, size] = [this.canvas, this.editor.answer.size];
    const scale = Math.min(width / size[0], height / size[1]);
    const [w, h] = size.map((side) => Math.max(1, Math.round(side * scale)));
    return [(width - w) >> 1, (height - h) >> 1, w, h];
  }

  draw(level) {
    fitCanvas(this.canvas);
    const { painter, answer, frame } = this.editor;
    const [pen, box] = [this.canvas.getContext("2d"), this.#box];
    pen.fillStyle = "#17181c";
    pen.fillRect(0, 0, this.canvas.width, this.canvas.height);
    pen.clearRect(...box);
    const pixels = box.slice(2).map((side) => Math.ceil(side / (1 + level / 3)));
    painter.blit(pen, box, answer.cameras[frame], answer.size, pixels, level);
  }

  #steer(start, aim) {
    const { editor } = this;
    const [key, edit] = [editor.answer.keys[editor.selected], editor.gesture()];
    return {
      move: ([x, y]) => {
        const [across, down] = [x - start[0], y - start[1]];
        const change = aim
          ? { pan: key?.pan - across / 6, tilt: clamp(key?.tilt + down / 6, -90, 90) }
          : { orbit: key?.orbit - across / 2, rise: clamp(key?.rise + down / 3, -90, 90) };
        if (key) edit({ change });
      },
      end: (moved, [x, y]) => {
        const [[left, top, width], { size, cameras }] = [this.#box, editor.answer];
        const scale = width / size[0];
        const [fx, fy, cx, cy] = cameras[editor.frame].lens.map((value) => value * scale);
        const camera = { ...cameras[editor.frame], lens: [fx, fy, cx + left, cy + top] };
        if (!moved) editor.clicked(camera, [x, y]);
      },
    };
  }
}
