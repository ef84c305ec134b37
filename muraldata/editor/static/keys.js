// The keyboard. The tools have Photoshop's keys, and the comparisons have Lightroom's.

import * as actions from "./actions.js";
import { command } from "./outbox.js";
import { accept, discard } from "./review.js";
import { camera } from "./stage.js";
import { update } from "./state.js";

/** @type {Record<string, () => void>} */
const PLAIN = {
  1: () => actions.chooseStep("find"),
  2: () => actions.chooseStep("damage"),
  3: () => actions.chooseStep("lines"),
  4: () => actions.chooseStep("hints"),
  b: () => actions.chooseTool("brush"),
  e: () => actions.chooseTool("eraser"),
  l: () => actions.chooseTool("lasso"),
  i: () => actions.chooseTool("picker"),
  h: () => actions.chooseTool("hand"),
  x: actions.swap,
  y: actions.toggleSplit,
  q: actions.toggleInvented,
  "[": actions.shrinkBrush,
  "]": actions.growBrush,
  "?": actions.showKeys,
  "\\": () => update({ showsBefore: true }),
  " ": () => update({ isSpaceHeld: true }),
  enter: () => accept(),
  escape: discard,
  pageup: () => actions.openPicture(actions.pictureIndex() - 1),
  pagedown: () => actions.openPicture(actions.pictureIndex() + 1),
};

/** @type {Record<string, (event: KeyboardEvent) => void>} With Ctrl, or Command on a Mac. */
const WITH_CONTROL = {
  z: (event) => (event.shiftKey ? actions.redo() : actions.undo()),
  y: actions.redo,
  s: () => command("save"),
  0: () => camera.fit(),
  1: actions.zoomToPixels,
  "+": actions.zoomIn,
  "=": actions.zoomIn,
  "-": actions.zoomOut,
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isForControl = event.target instanceof HTMLElement && event.target.matches("button, select, [type=color]");
  const isPressing = isForControl && ["enter", " "].includes(key);
  if (isPressing || document.querySelector("dialog[open]")) return;
  const hasControl = (event.ctrlKey && !event.altKey) || event.metaKey; // Ctrl with Alt types [ on some keyboards
  const action = (hasControl ? WITH_CONTROL : PLAIN)[key];
  if (!action) return;
  event.preventDefault();
  action(event);
});

addEventListener("keyup", (event) => {
  if (event.key === " ") update({ isSpaceHeld: false });
  else update({ showsBefore: false });
  if (event.key === "Alt") event.preventDefault(); // or the browser's menu would take the keys
});
addEventListener("blur", () => update({ isSpaceHeld: false, showsBefore: false }));

// A control that was clicked gives the keys back, so that Space pans and does not press it again.
addEventListener("click", (event) => {
  const focused = document.activeElement;
  const keepsFocus = focused instanceof HTMLSelectElement || document.querySelector("dialog[open]");
  if (event.detail && focused instanceof HTMLElement && !keepsFocus) focused.blur();
});
