// The export dialog.

import { WOULD_REPLACE, messageOf, request, statusOf } from "./api.js";
import { button, buttonsWith, element, setText, typed } from "./dom.js";
import { requestInTurn } from "./outbox.js";
import { state } from "./state.js";

const KEEP_DOWNLOAD_MS = 60000;

const dialog = typed("export-dialog", HTMLDialogElement);
const sheet = typed("sheet", HTMLImageElement);
let resultName = "";

/**
 * @param {"working" | "done" | "failed" | "asking"} phase
 * @param {string} title
 * @param {string} text
 */
function show(phase, title, text) {
  setText("export-title", title);
  setText("export-text", text);
  element("export-result").hidden = phase !== "done";
  for (const each of buttonsWith("download")) each.hidden = phase !== "done";
  button("overwrite").hidden = phase !== "asking";
  button("export-close").disabled = phase === "working";
  if (!dialog.open) dialog.showModal();
}

/** @param {string} file */
async function exportedUrl(file) {
  const response = await request(`pictures/${state.picture}/exported/${file}`);
  return URL.createObjectURL(await response.blob());
}

/** @param {boolean} overwrite */
async function exportPicture(overwrite) {
  show("working", "Exporting…", "The result keeps the scan's size, depth and profile.");
  try {
    const { path, name, command } = await (await requestInTurn("export", { overwrite })).json();
    resultName = name;
    URL.revokeObjectURL(sheet.src);
    sheet.src = await exportedUrl("sheet");
    setText("command", command);
    show("done", "Exported", path);
  } catch (error) {
    show(statusOf(error) === WOULD_REPLACE ? "asking" : "failed", "Not exported", messageOf(error));
  }
}

/** @param {string} file */
async function download(file) {
  const link = document.createElement("a");
  link.href = await exportedUrl(file);
  link.download = file === "record" ? resultName.replace(/\.\w+$/, ".json") : resultName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_DOWNLOAD_MS);
}

button("export").onclick = () => exportPicture(false);
button("overwrite").onclick = () => exportPicture(true);
button("export-close").onclick = () => dialog.close();
for (const each of buttonsWith("download")) each.onclick = () => download(each.dataset.download ?? "result");
dialog.addEventListener("cancel", (event) => button("export-close").disabled && event.preventDefault());
