// The chosen keyframe's numbers.
import { element } from "./dom.mjs";

const FIELDS = {
  orbit: [1, "Degrees to the right about the pivot"],
  rise: [1, "Degrees up about the pivot"],
  distance: [0.05, "Times the photo's distance from the pivot"],
  pan: [1, "Degrees that the camera then turns to the right"],
  tilt: [1, "Degrees that it turns up"],
  roll: [1, "Degrees that it rolls clockwise"],
  zoom: [0.05, "Times the photo's focal length"],
};

export class Inspector {
  root = element("div", { className: "inspector" });
  #inputs = {};

  constructor(editor, easings) {
    this.editor = editor;
    const add = (name, input, title, read) => {
      input.onchange = () => editor.gesture()({ change: { [name]: read(input.value) } });
      input.onkeydown = (event) => event.stopPropagation();
      this.#inputs[name] = input;
      this.root.append(element("label", { title }, name, input));
    };
    for (const [name, [step, title]] of Object.entries(FIELDS)) {
      add(name, element("input", { type: "number", step }), title, Number);
    }
    const options = easings.map((name) => element("option", { textContent: name }));
    add("easing", element("select", {}, ...options), "On the way to this keyframe", String);
  }

  draw() {
    const key = this.editor.answer.keys[this.editor.selected];
    for (const [name, input] of Object.entries(this.#inputs)) {
      input.disabled = !key;
      if (key && input !== document.activeElement) {
        input.value = name === "easing" ? key[name] : Number(key[name].toFixed(2));
      }
    }
  }
}
