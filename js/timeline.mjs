// The strip of frames: how much of each the warp covers, the keyframes and the playhead.
import { clamp, element, fitCanvas, onDrag } from "./dom.mjs";

const SAMPLES = 33;
const MARGIN = 8;

export class Timeline {
  canvas = element("canvas", {
    className: "timeline",
    title: "Bars show how much of each frame the warp covers. Drag to scrub, or drag a keyframe.",
  });
  coverage = [];
  #measured = 0;

  constructor(editor) {
    this.editor = editor;
    onDrag(this.canvas, (place) => editor.answer && this.#press(place));
  }

  restart() {
    this.#measured = 0;
  }

  /** Measures a few more frames, and says whether any remain. */
  measure() {
    const { painter, answer } = this.editor;
    const pixels = [64, Math.ceil((64 * answer.size[1]) / answer.size[0])];
    for (const until = performance.now() + 12; this.#measured < SAMPLES && performance.now() < until; ) {
      const frame = Math.round((this.#measured / (SAMPLES - 1)) * (answer.cameras.length - 1));
      const covered = painter.covered(answer.cameras[frame], answer.size, pixels, 1);
      this.coverage[this.#measured++] = covered.reduce((sum, each) => sum + each) / covered.length;
    }
    return this.#measured < SAMPLES;
  }

  draw() {
    fitCanvas(this.canvas);
    const { answer, frame, selected } = this.editor;
    const [pen, { width, height }] = [this.canvas.getContext("2d"), this.canvas];
    const step = (width - 2 * MARGIN) / (SAMPLES - 1);
    pen.clearRect(0, 0, width, height);
    this.coverage.forEach((share, n) => {
      pen.fillStyle = `hsl(${130 * share} 55% 42%)`;
      pen.fillRect(MARGIN + (n - 0.5) * step, height, step - 1, -Math.max(2, share * (height - 14)));
    });
    pen.fillStyle = "#fff";
    pen.fillRect(this.#x(frame) - 1, 0, 2, height);
    answer.keys.forEach((key, n) => {
      pen.fillStyle = n === selected ? "#ffc145" : "#6cb6ff";
      pen.fill(new Path2D(`M${this.#x(this.editor.frameAt(key.time))} 0l7 7l-7 7l-7 -7z`));
    });
  }

  #x(frame) {
    const last = Math.max(1, this.editor.answer.cameras.length - 1);
    return MARGIN + (frame / last) * (this.canvas.width - 2 * MARGIN);
  }

  #frame(x) {
    const share = clamp((x - MARGIN) / (this.canvas.width - 2 * MARGIN), 0, 1);
    return Math.round(share * (this.editor.answer.cameras.length - 1));
  }

  #press([x, y]) {
    const { editor } = this;
    const { keys, times } = editor.answer;
    const index = keys.findIndex((key) => y < 16 && Math.abs(this.#x(editor.frameAt(key.time)) - x) < 8);
    if (index < 0) {
      editor.seek(this.#frame(x));
      return { move: ([to]) => editor.seek(this.#frame(to)) };
    }
    editor.select(index);
    const edit = editor.gesture();
    const [low, high] = [keys[index - 1]?.time ?? 0, keys[index + 1]?.time ?? 2];
    return {
      move: ([to]) => {
        const time = times[this.#frame(to)];
        if (low + 1e-3 < time && time < high - 1e-3) edit({ change: { time } });
      },
    };
  }
}
