// What both a button and a key can do.

import { typed } from "./dom.js";
import { findAgain } from "./finding.js";
import { command } from "./outbox.js";
import { discard } from "./review.js";
import { camera } from "./stage.js";
import { state, update } from "./state.js";
import { removeLastPoint } from "./tracing.js";

/** @import { Step, Tool } from "./types.js" */

export const MAX_BRUSH_PX = 1000;
const ZOOM_STEP = Math.SQRT2;
const SIZE_STEP = 1.25;

/** @param {Step} step */
export function chooseStep(step) {
  if (step === state.step) return;
  discard();
  update({ step, tool: "brush" });
  if (step === "find") findAgain();
}

/** @param {Tool} tool */
export function chooseTool(tool) {
  if (tool === "picker") chooseStep("hints");
  update({ tool });
}

/** @param {number} size */
export function setSize(size) {
  update({ sizes: { ...state.sizes, [state.step]: Math.min(Math.max(Math.round(size), 1), MAX_BRUSH_PX) } });
}

export const growBrush = () => setSize(Math.ceil(state.sizes[state.step] * SIZE_STEP));
export const shrinkBrush = () => setSize(Math.floor(state.sizes[state.step] / SIZE_STEP));

export function swap() {
  if (state.step === "find") update({ dab: state.dab === "damage-dab" ? "sound-dab" : "damage-dab" });
  else update({ tool: state.tool === "eraser" ? "brush" : "eraser" });
}

/** @param {"undo" | "redo"} direction */
async function travel(direction) {
  update({ unsentStrokes: state.unsentStrokes + 1 }); // or the bar would say "Saved" while this is on its way
  const sent = command(direction);
  if (state.step === "find") findAgain();
  await sent;
  update({ unsentStrokes: state.unsentStrokes - 1 });
}

export const undo = () => (state.placing ? removeLastPoint() : travel("undo"));
export const redo = () => travel("redo");
export const toggleSplit = () => update({ split: state.split === null ? 0.5 : null });
export const toggleInvented = () => update({ showsInvented: !state.showsInvented });
export const zoomIn = () => camera.zoomBy(ZOOM_STEP);
export const zoomOut = () => camera.zoomBy(1 / ZOOM_STEP);
export const zoomToPixels = () => camera.zoomBy(1 / (camera.zoom * devicePixelRatio));
export const showKeys = () => typed("keys-dialog", HTMLDialogElement).showModal();

export const pictureIndex = () => state.pictures.findIndex((picture) => picture.id === state.picture);

/** @param {number} index */
export function openPicture(index) {
  const picture = state.pictures[index];
  if (picture && !state.busy) command("open", {}, `Opening ${picture.name}…`, picture.id);
}
