// How each layer looks, and when it is shown.

import { state } from "./state.js";

/** @import { Paint, Stroke } from "./types.js" */
/**
 * @typedef {object} Overlay
 * @property {string} sprite Its name in the server's tiles.
 * @property {number} opacity
 * @property {Paint[]} paintedBy
 * @property {Paint[]} erasedBy
 */

/** @type {Record<string, number[]>} As in tiles.py. */
const TINTS = {
  damage: [255, 84, 112],
  lines: [0, 224, 255],
  "damage-dab": [255, 84, 112],
  "sound-dab": [64, 224, 144],
};

/** @param {Stroke} stroke */
export const colourOf = (stroke) => `rgb(${(TINTS[stroke.paint] ?? stroke.colour).join(" ")})`;

/**
 * @param {string} sprite
 * @param {number} opacity
 * @param {Paint[]} paintedBy
 * @returns {Overlay}
 */
const overlay = (sprite, opacity, paintedBy = [], erasedBy = paintedBy) => ({ sprite, opacity, paintedBy, erasedBy });

/** What lies over the scan, from the bottom up. */
export function overlays() {
  const { step, tool } = state;
  if (state.placing || state.document?.proposal === "drawing") return [overlay("proposal", 0.75)]; // on the real scan
  const shown = [overlay("after", 1, [], ["damage"])];
  const seesDamage = state.showsInvented || (step === "damage" && tool === "eraser");
  shown.push(overlay(seesDamage ? "damage" : "waiting", 0.5, ["damage"]));
  if (["lines", "hints"].includes(step)) shown.push(overlay("outline", 0.55));
  if (step === "lines") {
    shown.push(overlay("extracted", 0.6, [], ["lines"]));
    shown.push(overlay("drawn", 1, ["lines"]));
  }
  if (step === "hints") shown.push(overlay("drawn", 0.45), overlay("hints", 1, ["hints"]));
  shown.push(overlay("proposal", 0.55));
  if (step === "find") {
    shown.push(overlay("damage-dab", 0.9, ["damage-dab"], ["damage-dab", "sound-dab"]));
    shown.push(overlay("sound-dab", 0.9, ["sound-dab"], ["damage-dab", "sound-dab"]));
  }
  return shown;
}
