// Small tools for elements, pointers and the host.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (textContent, title, onclick) =>
  element("button", { textContent, title, onclick, type: "button" });

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const widget = (node, name) => node.widgets.find((each) => each.name === name);

export function setWidget(node, name, value) {
  const found = widget(node, name);
  if (!found || found.value === value) return;
  found.value = value;
  node.graph?.setDirtyCanvas(true, true);
}

/** Has the host save the workflow's draft and an undo step. By itself it does so only on a click. */
export function commit() {
  app.canvas.emitBeforeChange();
  app.canvas.emitAfterChange();
}

export const fileUrl = (filename, type = "temp", subfolder = "") =>
  api.apiURL(`/view?${new URLSearchParams({ filename, type, subfolder })}`);

/** Matches a canvas's pixels to its box, and says whether they changed. */
export function fitCanvas(canvas) {
  const [width, height] = [canvas.clientWidth || 2, canvas.clientHeight || 2];
  if (canvas.width === width && canvas.height === height) return false;
  Object.assign(canvas, { width, height });
  return true;
}

/**
 * Calls `begin(place, event)` on a press. It may return `{ move(place, event), end(moved, place) }`.
 * Places are in the canvas's own pixels, whatever the graph's zoom.
 */
export function onDrag(canvas, begin) {
  const placeOf = (event) => {
    const box = canvas.getBoundingClientRect();
    return [
      ((event.clientX - box.left) * canvas.width) / box.width,
      ((event.clientY - box.top) * canvas.height) / box.height,
    ];
  };
  canvas.oncontextmenu = (event) => (event.preventDefault(), event.stopPropagation());
  canvas.onpointerdown = (press) => {
    if (press.button === 1) return; // pans the graph
    press.stopPropagation();
    const drag = begin(placeOf(press), press);
    let moved = false;
    canvas.setPointerCapture(press.pointerId);
    canvas.onpointermove = (event) => {
      event.stopPropagation();
      moved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 3;
      if (moved) drag?.move?.(placeOf(event), event);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
      drag?.end?.(moved, placeOf(event));
    };
  };
}
