// What the page shows. Modules change it through `update`, and draw themselves from it.

/** @import { Dab, DocumentStatus, Picture, Point, Step, Tool } from "./types.js" */

export const state = {
  // From the server
  /** @type {Picture[]} */
  pictures: [],
  picture: "",
  /** @type {DocumentStatus | null} */
  document: null,
  revision: 0,
  /** @type {string | null} */
  failure: null,
  /** @type {"open" | "lost" | "refused"} */
  connection: "open",

  // The user's choices
  /** @type {Step} */
  step: "damage",
  /** @type {Tool} */
  tool: "brush",
  /** @type {Dab} */
  dab: "damage-dab",
  colour: "#b5533c",
  /** @type {Record<Step, number>} Brush diameters, in pixels of the scan. */
  sizes: { find: 8, damage: 22, lines: 3, hints: 12 },
  /** Pixels by which found damage is grown, since a fill would spread the colour of a rim that is left. */
  rim: 2,
  showsBefore: false,
  showsInvented: false,
  /** @type {number | null} Where the slider is, as a share of the stage's width. */
  split: null,
  isSpaceHeld: false,

  /** @type {{tracing: Point[], scan: Point[]} | null} The points clicked so far, while a tracing is placed. */
  placing: null,
  /** @type {string | null} Slow work that the page is waiting for. */
  busy: null,
  isFinding: false,
  /** @type {Dab | null} The kind of dab without which nothing can be proposed. */
  missingDab: "damage-dab",
  unsentStrokes: 0,
};

export const isReviewingFile = () =>
  state.placing !== null || ["mask", "drawing"].includes(state.document?.proposal ?? "");

/** @type {(() => void)[]} */
const listeners = [];

/** @param {Partial<typeof state>} changes */
export function update(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

/** @param {() => void} listener */
export function subscribe(listener) {
  listeners.push(listener);
}
