// Loading a file, and the buttons by which a proposal is accepted or turned down.

import { button, element, typed } from "./dom.js";
import { command } from "./outbox.js";
import { isReviewingFile, state, subscribe, update } from "./state.js";
import { removeLastPoint, startPlacing } from "./tracing.js";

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
  const isAllFound = state.step === "find" && !state.document.proposesInView;
  if (!(await command("accept", { replace }, "Accepting…"))) return;
  update({ placing: null, step: isAllFound ? "damage" : state.step });
}

export function discard() {
  if (state.document?.proposal || state.placing) command("discard");
  update({ placing: null });
}

subscribe(() => {
  const proposal = state.document?.proposal;
  element("review").hidden = !isReviewingFile() && state.step !== "find";
  button("discard").hidden = !isReviewingFile();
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
