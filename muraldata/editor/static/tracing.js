// Placing a tracing: it is shown beside the scan, and the user clicks the same few points in both.

import { request } from "./api.js";
import { Camera } from "./camera.js";
import { contextOf, element, typed } from "./dom.js";
import { drawPins } from "./marks.js";
import { command } from "./outbox.js";
import { state, subscribe, update } from "./state.js";

/** @import { Point } from "./types.js" */

export const LEAST_PAIRS = 2;

const canvas = typed("tracing", HTMLCanvasElement);
const context = contextOf(canvas);
const camera = new Camera(canvas, draw);
/** @type {ImageBitmap | null} */
let tracing = null;

function draw() {
  element("tracing-pane").hidden = !state.placing;
  if (!tracing || !state.placing) return;
  camera.clearCanvas();
  const { x, y } = camera.onDevice({ x: 0, y: 0 });
  const scale = camera.zoom * devicePixelRatio;
  context.imageSmoothingQuality = "high";
  context.drawImage(tracing, x, y, tracing.width * scale, tracing.height * scale);
  drawPins(context, camera, state.placing.tracing);
}
subscribe(draw);

export async function startPlacing() {
  const response = await request(`pictures/${state.picture}/tracing`);
  tracing = await createImageBitmap(await response.blob());
  await command("discard");
  update({ placing: { tracing: [], scan: [] }, split: null });
  camera.show(tracing);
}

export const pairCount = () => Math.min(state.placing?.tracing.length ?? 0, state.placing?.scan.length ?? 0);

function place() {
  if (!state.placing || pairCount() < LEAST_PAIRS) return command("discard");
  const { width, height } = camera.size;
  const { scan } = state.placing;
  const points = state.placing.tracing.slice(0, pairCount());
  const pairs = points.map(({ x, y }, index) => [x / width, y / height, scan[index].x, scan[index].y]);
  return command("place", { pairs }, "Fitting the tracing to the intact lines…");
}

/**
 * A second click on the same side moves the point that still lacks its partner.
 * @param {"tracing" | "scan"} side
 * @param {Camera} sideCamera
 * @param {Point} point
 */
export function addPoint(side, sideCamera, point) {
  if (!state.placing || !sideCamera.contains(point)) return;
  const pairs = pairCount();
  state.placing[side][pairs] = point;
  update();
  if (pairCount() > pairs) place();
}

export function removeLastPoint() {
  if (!state.placing) return;
  const pairs = pairCount();
  const { tracing: onTracing, scan: onScan } = state.placing;
  (onTracing.length > onScan.length ? onTracing : onScan).pop();
  update();
  if (pairCount() < pairs) place();
}

canvas.addEventListener("pointerdown", (event) => {
  const drags = event.button !== 0 || event.pointerType === "touch" || state.isSpaceHeld || state.tool === "hand";
  if (drags) camera.startDrag(event);
  else addPoint("tracing", camera, camera.inPicture(camera.onCanvas(event)));
});
