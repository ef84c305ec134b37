// Which part of a picture a canvas shows, and moving it by wheel, drag and touch.

/** @import { Box, Point } from "./types.js" */

const MAX_ZOOM = 32;
const FIT_MARGIN_PX = 20;
const KEPT_IN_VIEW_PX = 80;
const ZOOM_A_WHEEL_PX = 0.002;
const PINCH_GAIN = 5; // a trackpad's pinch comes as small turns of the wheel with Ctrl
const PX_A_WHEEL_LINE = 30;

export class Camera {
  /** CSS pixels for each pixel of the picture. */
  zoom = 1;
  /** Where the picture's corner is on the canvas, in CSS pixels. */
  corner = { x: 0, y: 0 };
  size = { width: 1, height: 1 };
  #isFitted = true;
  /** @type {Map<number, Point>} The pointers that are dragging the picture. */
  #drags = new Map();

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => void} onMove
   */
  constructor(canvas, onMove) {
    this.canvas = canvas;
    this.onMove = onMove;
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.onMove())).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    canvas.addEventListener("pointermove", (event) => this.#drag(event));
    canvas.addEventListener("lostpointercapture", (event) => this.#drags.delete(event.pointerId));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  }

  /** @param {{width: number, height: number}} size */
  show({ width, height }) {
    this.size = { width, height };
    this.fit();
  }

  get #fittingZoom() {
    const width = Math.max(1, this.canvas.clientWidth - 2 * FIT_MARGIN_PX);
    const height = Math.max(1, this.canvas.clientHeight - 2 * FIT_MARGIN_PX);
    return Math.min(width / this.size.width, height / this.size.height, MAX_ZOOM);
  }

  fit() {
    this.zoom = this.#fittingZoom;
    this.corner.x = Math.round((this.canvas.clientWidth - this.zoom * this.size.width) / 2);
    this.corner.y = Math.round((this.canvas.clientHeight - this.zoom * this.size.height) / 2);
    this.#isFitted = true;
    this.onMove();
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    const { clientWidth, clientHeight } = this.canvas;
    const x = Math.max(this.corner.x + right, KEPT_IN_VIEW_PX - this.zoom * this.size.width);
    const y = Math.max(this.corner.y + down, KEPT_IN_VIEW_PX - this.zoom * this.size.height);
    this.corner = { x: Math.min(x, clientWidth - KEPT_IN_VIEW_PX), y: Math.min(y, clientHeight - KEPT_IN_VIEW_PX) };
    this.#isFitted = false;
    this.onMove();
  }

  /**
   * @param {number} factor
   * @param {Point} fixed The place on the canvas that stays where it is.
   */
  zoomBy(factor, fixed = { x: this.canvas.clientWidth / 2, y: this.canvas.clientHeight / 2 }) {
    const least = Math.min(this.#fittingZoom / 2, 1 / devicePixelRatio);
    const zoom = Math.min(Math.max(this.zoom * factor, least), MAX_ZOOM);
    const growth = zoom / this.zoom - 1;
    this.zoom = zoom;
    this.pan((this.corner.x - fixed.x) * growth, (this.corner.y - fixed.y) * growth);
  }

  /** @param {MouseEvent} event */
  onCanvas(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /** @param {Point} point On the canvas. */
  inPicture({ x, y }) {
    return { x: (x - this.corner.x) / this.zoom, y: (y - this.corner.y) / this.zoom };
  }

  /** @param {Point} point In the picture. */
  contains({ x, y }) {
    return x >= 0 && y >= 0 && x < this.size.width && y < this.size.height;
  }

  /** @param {Point} point In the picture. The result is in the canvas's own pixels. */
  onDevice({ x, y }) {
    const ratio = devicePixelRatio;
    return { x: (this.corner.x + x * this.zoom) * ratio, y: (this.corner.y + y * this.zoom) * ratio };
  }

  /** @returns {Box} */
  get view() {
    const first = this.inPicture({ x: 0, y: 0 });
    const last = this.inPicture({ x: this.canvas.clientWidth, y: this.canvas.clientHeight });
    const { width, height } = this.size;
    return [Math.max(first.x, 0), Math.max(first.y, 0), Math.min(last.x, width), Math.min(last.y, height)];
  }

  /** Give the canvas one pixel for each of the screen's, and leave it empty. */
  clearCanvas() {
    const width = Math.round(this.canvas.clientWidth * devicePixelRatio);
    const height = Math.round(this.canvas.clientHeight * devicePixelRatio);
    if (this.canvas.width !== width || this.canvas.height !== height) Object.assign(this.canvas, { width, height });
    this.canvas.getContext("2d")?.clearRect(0, 0, width, height);
  }

  /** @param {PointerEvent} event This pointer moves the picture until it is lifted. Two of them also zoom. */
  startDrag(event) {
    this.canvas.setPointerCapture(event.pointerId);
    this.#drags.set(event.pointerId, this.onCanvas(event));
  }

  /** @param {PointerEvent} event */
  #drag(event) {
    const from = this.#drags.get(event.pointerId);
    if (!from) return;
    const to = this.onCanvas(event);
    this.#drags.set(event.pointerId, to);
    const other = [...this.#drags.values()].find((point) => point !== to);
    if (other) {
      const distanceTo = (/** @type {Point} */ point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
      this.zoomBy(distanceTo(to) / distanceTo(from), other);
    } else {
      this.pan(to.x - from.x, to.y - from.y);
    }
  }

  /** @param {WheelEvent} event */
  #turnWheel(event) {
    event.preventDefault();
    const turned = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PX_A_WHEEL_LINE);
    const gain = event.ctrlKey && Math.abs(turned) < PX_A_WHEEL_LINE ? PINCH_GAIN : 1;
    this.zoomBy(Math.exp(-turned * gain * ZOOM_A_WHEEL_PX), this.onCanvas(event));
  }
}
