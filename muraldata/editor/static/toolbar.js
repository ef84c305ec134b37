// The buttons around the picture.

import * as actions from "./actions.js";
import { button, buttonsWith, element, setText, typed } from "./dom.js";
import { findAgain } from "./finding.js";
import { command } from "./outbox.js";
import { camera, stageEvents } from "./stage.js";
import { isReviewingFile, state, subscribe, update } from "./state.js";

/** @import { Dab, Picture, Step, Tool } from "./types.js" */

const LOAD_LABELS = { find: "", damage: "Load mask…", lines: "Load tracing…", hints: "Load hints…" };

const size = typed("size", HTMLInputElement);
const rim = typed("rim", HTMLInputElement);
const colour = typed("colour", HTMLInputElement);
const pictures = typed("pictures", HTMLSelectElement);
/** @type {Picture[]} */
let listed = [];

/**
 * @param {string} key
 * @param {string} chosen
 */
function showChoice(key, chosen) {
  for (const each of buttonsWith(key)) each.ariaPressed = String(each.dataset[key] === chosen);
}

function showOptions() {
  const { step } = state;
  showChoice("step", step);
  showChoice("tool", state.tool);
  showChoice("dab", state.dab);
  setText("load", LOAD_LABELS[step]);
  element("load").hidden = step === "find" || isReviewingFile();
  element("size-option").hidden = isReviewingFile();
  for (const id of ["dab-kinds", "rim-option", "forget"]) element(id).hidden = step !== "find";
  rim.valueAsNumber = state.rim;
  setText("rim-value", `${state.rim} px`);
  colour.hidden = step !== "hints";
  if (colour.value !== state.colour) colour.value = state.colour;
  size.valueAsNumber = (100 * Math.log(state.sizes[step])) / Math.log(actions.MAX_BRUSH_PX);
  setText("size-value", `${state.sizes[step]} px`);
}

function showPictures() {
  if (listed !== state.pictures) {
    listed = state.pictures;
    pictures.replaceChildren(...listed.map(({ name, begun }) => new Option(begun ? `${name} ✓` : name)));
  }
  const index = actions.pictureIndex();
  const name = listed[index]?.name ?? "";
  if (document.activeElement !== pictures) pictures.selectedIndex = index;
  document.title = name ? `${name} · muraldata` : "muraldata";
  setText("name", listed.length > 1 ? "" : name);
  setText("position", `${index + 1} of ${listed.length}`);
  element("stepping").hidden = listed.length < 2;
  button("previous").disabled = index <= 0;
  button("next").disabled = index >= listed.length - 1;
}

function showCommands() {
  button("undo").disabled = !state.document?.canUndo;
  button("redo").disabled = !state.document?.canRedo;
  button("export").disabled = !state.document?.damagedShare || state.connection !== "open";
  button("before").ariaPressed = String(state.showsBefore);
  button("split").ariaPressed = String(state.split !== null);
  button("invented").ariaPressed = String(state.showsInvented);
  element("divider").hidden = state.split === null;
  element("divider").style.left = `${100 * (state.split ?? 0)}%`;
}

[showOptions, showPictures, showCommands].forEach(subscribe);
stageEvents.addEventListener("move", () => setText("zoom", `${Math.round(100 * camera.zoom * devicePixelRatio)} %`));

for (const each of buttonsWith("step")) {
  each.onclick = () => actions.chooseStep(/** @type {Step} */ (each.dataset.step));
}
for (const each of buttonsWith("tool")) {
  each.onclick = () => actions.chooseTool(/** @type {Tool} */ (each.dataset.tool));
}
for (const each of buttonsWith("dab")) each.onclick = () => update({ dab: /** @type {Dab} */ (each.dataset.dab) });
size.oninput = () => actions.setSize(actions.MAX_BRUSH_PX ** (size.valueAsNumber / 100));
rim.oninput = () => update({ rim: rim.valueAsNumber });
rim.onchange = findAgain;
colour.oninput = () => update({ colour: colour.value });
pictures.onchange = () => {
  pictures.blur();
  actions.openPicture(pictures.selectedIndex);
};
button("previous").onclick = () => actions.openPicture(actions.pictureIndex() - 1);
button("next").onclick = () => actions.openPicture(actions.pictureIndex() + 1);
button("forget").onclick = async () => {
  await command("forget");
  update({ dab: "damage-dab", missingDab: "damage-dab" });
};
button("undo").onclick = actions.undo;
button("redo").onclick = actions.redo;
button("split").onclick = actions.toggleSplit;
button("invented").onclick = actions.toggleInvented;
button("zoom-in").onclick = actions.zoomIn;
button("zoom-out").onclick = actions.zoomOut;
button("zoom").onclick = actions.zoomToPixels;
button("fit").onclick = () => camera.fit();
button("show-keys").onclick = actions.showKeys;
button("keys-close").onclick = () => typed("keys-dialog", HTMLDialogElement).close();
button("before").onpointerdown = (event) => {
  button("before").setPointerCapture(event.pointerId);
  update({ showsBefore: true });
};
button("before").onlostpointercapture = () => update({ showsBefore: false });
