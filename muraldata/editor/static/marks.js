// What the page draws by itself: strokes that the server's tiles do not show yet, and numbered points.

import { colourOf } from "./paints.js";

/** @import { Camera } from "./camera.js" */
/** @import { Point, Stroke } from "./types.js" */

const PIN_RADIUS_PX = 9;
const PIN_LIFT_PX = 18;

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Stroke} stroke
 */
function tracePath(context, camera, stroke) {
  context.beginPath();
  for (const [x, y] of stroke.points) {
    const point = camera.onDevice({ x, y });
    context.lineTo(point.x, point.y);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Stroke} stroke
 */
export function drawStroke(context, camera, stroke) {
  context.save();
  context.globalCompositeOperation = stroke.erase ? "destination-out" : "source-over";
  context.fillStyle = context.strokeStyle = colourOf(stroke);
  context.lineCap = "round";
  if (stroke.shape === "lasso") {
    tracePath(context, camera, stroke);
    context.fill("evenodd");
  } else {
    let from = camera.onDevice({ x: stroke.points[0][0], y: stroke.points[0][1] });
    for (const [x, y, diameter] of stroke.points) {
      const to = camera.onDevice({ x, y });
      context.lineWidth = Math.max(1, diameter * camera.zoom * devicePixelRatio);
      context.beginPath();
      context.moveTo(from.x - 0.01, from.y); // a line of no length has no caps in some browsers
      context.lineTo(to.x, to.y);
      context.stroke();
      from = to;
    }
  }
  context.restore();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Stroke} stroke
 */
export function drawLassoOutline(context, camera, stroke) {
  context.save();
  tracePath(context, camera, stroke);
  context.lineWidth = devicePixelRatio;
  context.strokeStyle = "#000";
  context.stroke();
  context.setLineDash([4 * devicePixelRatio]);
  context.strokeStyle = "#fff";
  context.stroke();
  context.restore();
}

/**
 * Each number stands above its point, and leaves that in sight.
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Point[]} points
 */
export function drawPins(context, camera, points) {
  for (const [index, point] of points.entries()) {
    const { x, y } = camera.onDevice(point);
    context.save();
    context.translate(x, y);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.beginPath();
    context.moveTo(0, 0);
    context.arc(0, -PIN_LIFT_PX, PIN_RADIUS_PX, (5 / 6) * Math.PI, Math.PI / 6);
    context.closePath();
    context.fillStyle = "#fff";
    context.fill();
    context.stroke();
    Object.assign(context, { fillStyle: "#000", font: "600 11px system-ui", textAlign: "center" });
    context.fillText(String(index + 1), 0, 4 - PIN_LIFT_PX);
    context.restore();
  }
}
