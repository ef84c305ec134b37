// Drawing the picture: the scan's tiles, the layers over them, and the strokes that are still on their way.

import { Camera } from "./camera.js";
import { contextOf, typed } from "./dom.js";
import { drawLassoOutline, drawPins, drawStroke } from "./marks.js";
import { overlaid } from "./outbox.js";
import { overlays } from "./paints.js";
import { state, subscribe } from "./state.js";
import { TILE_PX, Tiles, boxOf, placesIn } from "./tiles.js";

/** @import { Overlay } from "./paints.js" */
/** @import { Kind, Place } from "./tiles.js" */
/** @import { Box, Point, Stroke } from "./types.js" */

const LEVEL_BIAS = 0.3; // a tile may be enlarged by 2 ** this before the next finer level is used
const CRISP_FROM_ZOOM = 3;

const canvas = typed("picture", HTMLCanvasElement);
const context = contextOf(canvas);
const scratch = contextOf(document.createElement("canvas"));

/** Fires "move" when the view changes, and "frame" after each drawing. */
export const stageEvents = new EventTarget();
export const tiles = new Tiles(redraw);
export const camera = new Camera(canvas, () => {
  redraw();
  stageEvents.dispatchEvent(new Event("move"));
});
/** @type {{stroke: Stroke | null}} What the user is drawing now. */
export const live = { stroke: null };

let isFrameRequested = false;

export function redraw() {
  if (!isFrameRequested) requestAnimationFrame(drawFrame);
  isFrameRequested = true;
}
subscribe(redraw);

/** @param {number} levels */
function levelInView(levels) {
  const level = Math.floor(LEVEL_BIAS - Math.log2(camera.zoom * devicePixelRatio));
  return Math.min(Math.max(level, 0), levels - 1);
}

/**
 * Whole pixels, so that tiles meet without seams.
 * @param {Box} box
 * @returns {[x: number, y: number, width: number, height: number]}
 */
function rectangleOf([left, top, right, bottom]) {
  const first = camera.onDevice({ x: left, y: top });
  const last = camera.onDevice({ x: right, y: bottom });
  const x = Math.round(first.x);
  const y = Math.round(first.y);
  return [x, y, Math.round(last.x) - x, Math.round(last.y) - y];
}

/**
 * The nearest tile that has arrived, at this place or a coarser one.
 * @param {Kind} kind
 * @param {Place} place
 */
function bestTile(kind, { level, row, column }) {
  for (let up = 0; level + up < (state.document?.levels ?? 0); up++) {
    const place = { level: level + up, row: row >> up, column: column >> up };
    const sprites = tiles.spritesAt(kind, place);
    if (sprites) return { sprites, place };
  }
  return null;
}

/**
 * @param {CanvasRenderingContext2D} target
 * @param {string} name
 * @param {Place[]} places
 */
function drawSprites(target, name, places, mayUseFiner = true) {
  target.imageSmoothingEnabled = camera.zoom < CRISP_FROM_ZOOM;
  for (const place of places) {
    const box = boxOf(place);
    const tile = bestTile(name === "scan" ? "scan" : "layers", place);
    const sprite = tile?.sprites.get(name);
    if (tile && sprite) {
      const [left, top] = boxOf(tile.place);
      const reduction = 2 ** tile.place.level;
      const side = (box[2] - box[0]) / reduction;
      const x = (box[0] - left) / reduction;
      const y = (box[1] - top) / reduction;
      target.drawImage(sprite, x, y, side, side, ...rectangleOf(box));
    } else if (!tile && mayUseFiner && place.level > 0) {
      drawSprites(target, name, placesIn(box, place.level - 1), false);
    }
  }
}

/**
 * @param {Overlay} overlay
 * @param {Place[]} places
 * @param {Stroke[]} allStrokes
 */
function drawOverlay({ sprite, opacity, paintedBy, erasedBy }, places, allStrokes) {
  const strokes = allStrokes.filter((stroke) => (stroke.erase ? erasedBy : paintedBy).includes(stroke.paint));
  const isOutlined = sprite === "hints"; // or a dab would vanish in the colour that it gives
  context.save();
  context.globalAlpha = opacity;
  if (strokes.length || isOutlined) {
    if (scratch.canvas.width !== canvas.width || scratch.canvas.height !== canvas.height) {
      Object.assign(scratch.canvas, { width: canvas.width, height: canvas.height });
    }
    scratch.clearRect(0, 0, canvas.width, canvas.height);
    drawSprites(scratch, sprite, places);
    for (const stroke of strokes) drawStroke(scratch, camera, stroke);
    if (isOutlined) Object.assign(context, { shadowColor: "#fff", shadowBlur: 3 * devicePixelRatio });
    context.drawImage(scratch.canvas, 0, 0);
  } else {
    drawSprites(context, sprite, places);
  }
  context.restore();
}

function strokesToOverlay() {
  for (const entry of overlaid) if (tiles.show(entry.revision ?? Infinity)) overlaid.delete(entry);
  const strokes = [...overlaid].filter((entry) => entry.picture === state.picture).map((entry) => entry.stroke);
  return live.stroke ? [...strokes, live.stroke] : strokes;
}

/** @param {[number, number, number, number]} rectangle */
function clipTo(rectangle) {
  context.beginPath();
  context.rect(...rectangle);
  context.clip();
}

function drawFrame() {
  isFrameRequested = false;
  camera.clearCanvas();
  if (!state.document) return;
  const { width, height, levels } = state.document;
  const places = placesIn(camera.view, levelInView(levels));
  tiles.want(places);
  const strokes = strokesToOverlay();

  context.save();
  clipTo(rectangleOf([0, 0, width, height]));
  drawSprites(context, "scan", places);
  if (!state.showsBefore) {
    clipTo([Math.round((state.split ?? 0) * canvas.width), 0, canvas.width, canvas.height]);
    for (const overlay of overlays()) drawOverlay(overlay, places, strokes);
  }
  context.restore();
  if (live.stroke?.shape === "lasso") drawLassoOutline(context, camera, live.stroke);
  if (state.placing) drawPins(context, camera, state.placing.scan);

  const isAtWork = state.document.toFill || state.busy || state.isFinding || strokes.length;
  canvas.ariaBusy = String(Boolean(isAtWork || !tiles.areCurrent));
  stageEvents.dispatchEvent(new Event("frame"));
}

/**
 * The restored picture's colour, whatever marks lie over it, as #rrggbb.
 * @param {Point} point
 */
export function colourAt(point) {
  const level = levelInView(state.document?.levels ?? 1);
  const reduction = 2 ** level;
  const x = Math.floor(point.x / reduction);
  const y = Math.floor(point.y / reduction);
  const place = { level, row: Math.floor(y / TILE_PX), column: Math.floor(x / TILE_PX) };
  const after = state.showsBefore ? undefined : tiles.spritesAt("layers", place)?.get("after");
  const sprite = after ?? tiles.spritesAt("scan", place)?.get("scan");
  if (!sprite) return null;
  const pixel = contextOf(Object.assign(document.createElement("canvas"), { width: 1, height: 1 }));
  pixel.drawImage(sprite, -(x % TILE_PX), -(y % TILE_PX));
  const channels = [...pixel.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  return `#${channels.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}
