// Loading a file, and the bar on which a proposal is accepted or turned down.

import { button, element, setText, typed } from "./dom.js";
import { command } from "./outbox.js";
import { state, subscribe, update } from "./state.js";
import { LEAST_PAIRS, pairCount, removeLastPoint, startPlacing } from "./tracing.js";

const TEXTS = {
  found: "Violet is proposed as damage.",
  mask: "Violet is the damage in this file.",
  drawing: "Violet is the drawing in this file.",
};

const chooser = typed("file", HTMLInputElement);
/** @type {{file: File, invert: boolean} | null} */
let loaded = null;

/**
 * Into the layer that is being worked on.
 * @param {File} file
 */
async function load(file, invert = false) {
  if (state.step === "find") update({ step: "damage" });
  loaded = { file, invert };
  const query = new URLSearchParams({ layer: state.step, name: file.name, invert: String(invert) });
  const response = await command(`load?${query}`, file, "Reading the file…");
  if (response && (await response.json()).needsPlacing) await startPlacing();
}

export async function accept(replace = false) {
  if (!state.document?.proposal || state.isFinding || state.busy) return;
  if (await command("accept", { replace }, "Accepting…")) update({ placing: null });
}

export function discard() {
  if (state.document?.proposal || state.placing) command("discard");
  update({ placing: null });
}

function placingText() {
  if (!state.placing) return null;
  const { tracing, scan } = state.placing;
  if (tracing.length > scan.length) return "Now click the same spot on the scan.";
  if (scan.length > tracing.length) return "Now click the same spot on the tracing.";
  if (pairCount() === 0) return "Click a spot on the tracing that you can also find on the scan.";
  if (pairCount() < LEAST_PAIRS) return "Click another spot, far from the first.";
  return "Add more pairs where it does not fit.";
}

subscribe(() => {
  const proposal = state.document?.proposal;
  element("review").hidden = !proposal && !state.placing;
  setText("review-text", placingText() ?? (proposal ? TEXTS[proposal] : ""));
  button("invert").hidden = proposal !== "mask";
  button("place").hidden = proposal !== "drawing" || Boolean(state.placing);
  button("unpair").hidden = !state.placing;
  button("replace").hidden = !proposal || proposal === "found";
  button("accept").disabled = button("replace").disabled = !proposal || state.isFinding || Boolean(state.busy);
});

button("accept").onclick = () => accept();
button("replace").onclick = () => accept(true);
button("discard").onclick = discard;
button("invert").onclick = () => loaded && load(loaded.file, !loaded.invert);
button("place").onclick = startPlacing;
button("unpair").onclick = removeLastPoint;
button("load").onclick = () => chooser.click();
chooser.onchange = () => {
  const file = chooser.files?.[0];
  if (file) load(file);
  chooser.value = "";
};
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const file = event.dataTransfer?.files[0];
  if (file) load(file);
});
