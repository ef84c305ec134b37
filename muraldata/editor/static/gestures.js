// Mouse, pen and touch on the picture. A finger pans and zooms, so that a resting hand paints nothing.

import { element } from "./dom.js";
import { findAgain } from "./finding.js";
import { newStrokeId, sendStroke } from "./outbox.js";
import { camera, colourAt, live, redraw, stageEvents } from "./stage.js";
import { state, subscribe, update } from "./state.js";
import { addPoint } from "./tracing.js";

/** @import { Point, Stroke } from "./types.js" */

const MAIN_BUTTON = 0;
const PEN_ERASER_BUTTON = 5;
const MAX_POINTS = 20000; // as in requests.py
const LIGHTEST_TOUCH = 0.3; // of the brush's size; it is whole at medium pressure
const LEAST_RING_PX = 6;

const { canvas } = camera;
const ring = element("ring");
/** @type {number | null} */
let drawingPointer = null;
/** @type {Stroke | null} */
let lastStroke = null;
/** @type {Point | null} On the canvas. */
let hover = null;

/**
 * @param {PointerEvent} event
 * @returns {Stroke["points"][number]}
 */
function pointOf(event) {
  const { x, y } = camera.inPicture(camera.onCanvas(event));
  const pressure = event.pointerType === "pen" ? Math.min(1, 2 * event.pressure) : 1;
  const diameter = state.sizes[state.step] * Math.max(pressure, LIGHTEST_TOUCH);
  return [Number(x.toFixed(2)), Number(y.toFixed(2)), Number(diameter.toFixed(2))];
}

/** @param {PointerEvent} event */
function beginStroke(event) {
  const isLasso = state.tool === "lasso";
  /** @type {Stroke} */
  const stroke = {
    id: newStrokeId(),
    paint: state.step === "find" ? state.dab : state.step,
    shape: isLasso ? "lasso" : "brush",
    erase: state.tool === "eraser" || event.button === PEN_ERASER_BUTTON || (isLasso && event.altKey),
    colour: [1, 3, 5].map((start) => parseInt(state.colour.slice(start, start + 2), 16)),
    points: [pointOf(event)],
  };
  if (event.shiftKey && !isLasso && lastStroke?.paint === stroke.paint) {
    stroke.points.unshift(...lastStroke.points.slice(-1));
  }
  canvas.setPointerCapture(event.pointerId);
  drawingPointer = event.pointerId;
  live.stroke = stroke;
  redraw();
}

function endStroke() {
  const { stroke } = live;
  live.stroke = null;
  drawingPointer = null;
  redraw();
  if (!stroke || (stroke.shape === "lasso" && stroke.points.length < 3)) return;
  lastStroke = stroke;
  sendStroke(stroke);
  if (state.step === "find") findAgain();
}

/** @param {Point} point */
function pickColour(point) {
  const colour = camera.contains(point) && colourAt(point);
  if (colour) update({ colour, step: "hints", tool: "brush" });
}

const isPanning = () => state.tool === "hand" || state.isSpaceHeld;

canvas.addEventListener("pointerdown", (event) => {
  if (!state.document || live.stroke) return;
  const point = camera.inPicture(camera.onCanvas(event));
  const paints = [MAIN_BUTTON, PEN_ERASER_BUTTON].includes(event.button) && event.pointerType !== "touch";
  const picks = state.tool === "picker" || (event.altKey && state.step === "hints" && state.tool === "brush");
  if (!paints || isPanning()) camera.startDrag(event);
  else if (state.placing) addPoint("scan", camera, point);
  else if (picks) pickColour(point);
  else beginStroke(event);
});

canvas.addEventListener("pointermove", (event) => {
  hover = camera.onCanvas(event);
  showCursor();
  if (!live.stroke || event.pointerId !== drawingPointer) return;
  const moves = event.getCoalescedEvents?.() ?? [];
  live.stroke.points.push(...(moves.length ? moves : [event]).map(pointOf));
  if (live.stroke.points.length > MAX_POINTS / 2) {
    endStroke();
    beginStroke(event);
  }
  redraw();
});

for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
  canvas.addEventListener(type, (event) => event.pointerId === drawingPointer && endStroke());
}

canvas.addEventListener("pointerleave", () => {
  hover = null;
  showCursor();
});

function showCursor() {
  canvas.dataset.cursor = isPanning() ? "hand" : "cross";
  const diameter = state.sizes[state.step] * camera.zoom;
  const hasBrush = ["brush", "eraser"].includes(state.tool) && !isPanning() && !state.placing;
  ring.hidden = !hover || !hasBrush || diameter < LEAST_RING_PX;
  if (!hover) return;
  const side = `${diameter}px`;
  Object.assign(ring.style, { left: `${hover.x}px`, top: `${hover.y}px`, width: side, height: side });
}
subscribe(showCursor);
stageEvents.addEventListener("move", showCursor);

const divider = element("divider");
divider.addEventListener("pointerdown", (event) => divider.setPointerCapture(event.pointerId));
divider.addEventListener("pointermove", (event) => {
  if (!divider.hasPointerCapture(event.pointerId)) return;
  update({ split: Math.min(Math.max(camera.onCanvas(event).x / canvas.clientWidth, 0.01), 0.99) });
});
