// Gives nodes their editors. Everything else in this folder is a plain module.
import { app } from "../../scripts/app.js";
import { element } from "./dom.mjs";
import { Editor } from "./editor.mjs";
import { Picker } from "./picker.mjs";

class Report {
  static output = "warphammer_report";
  static height = 56;
  root = element("div", { className: "warphammer report" });

  show(text) {
    this.root.textContent = text;
    this.root.classList.toggle("warning", /Warning|REJECTED/.test(text));
  }
}

const PANELS = {
  WarpHammerCameraPath: Editor,
  WarpHammerObjectSegment: Picker,
  WarpHammerFitMesh: Report,
  WarpHammerVGGTAlign: Report,
  WarpHammerScoreOrbit: Report,
  WarpHammerTrainWarpLoRA: Report,
};

function attach(node, Panel) {
  const panel = (node.warphammer = new Panel(node));
  const options = { serialize: false, getMinHeight: () => Panel.height };
  if (Panel === Report) options.getMaxHeight = () => 2 * Panel.height;
  node.addDOMWidget("warphammer_panel", "warphammer", panel.root, options).serialize = false;
  panel.root.style.minHeight = `${Panel.height - 20}px`;
  node.setSize([Math.max(node.size[0], Panel.width ?? 0), node.computeSize()[1]]);

  // Widgets also change by undo, paste and links, and no one event tells of all that in both
  // node renderers.
  let shown, executed, timer;
  const follow = () => {
    const [output] = (executed ?? app.nodeOutputs?.[node.id])?.[Panel.output] ?? [];
    if (output && JSON.stringify(output) !== shown) {
      shown = JSON.stringify(output);
      panel.show(output);
    }
    panel.follow?.();
  };
  const after = (name, then) => {
    const original = node[name];
    node[name] = function (...given) {
      original?.apply(this, given);
      then(...given);
    };
  };
  after("onExecuted", (output) => (executed = output));
  after("onAdded", () => (timer ??= setInterval(follow, 120)));
  after("onRemoved", () => {
    clearInterval(timer);
    timer = shown = undefined;
    panel.release?.();
  });
}

app.registerExtension({
  name: "WarpHammer",
  setup() {
    const href = new URL("style.css", import.meta.url);
    document.head.append(element("link", { rel: "stylesheet", href }));
  },
  nodeCreated(node) {
    if (Object.hasOwn(PANELS, node.comfyClass)) attach(node, PANELS[node.comfyClass]);
  },
});
