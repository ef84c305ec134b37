// Whether the work is saved, what the server is doing, and what has gone wrong.

import { count, element, setText } from "./dom.js";
import { state, subscribe } from "./state.js";

function trouble() {
  if (state.connection === "open") return state.document?.trouble;
  const cause =
    state.connection === "refused"
      ? "Open the link that muraldata edit printed. Each start has its own."
      : "The editor has stopped, or its tunnel has closed. Start it again, and open its link.";
  if (!state.unsentStrokes) return cause;
  return `${cause} Not saved yet: ${count(state.unsentStrokes, "stroke")}, which this browser keeps and will send.`;
}

function activity() {
  if (state.busy) return state.busy;
  if (!state.document) return "";
  const { width, height, modelReady, toFill, damagedShare } = state.document;
  if (state.isFinding) return "Finding damage…";
  if (!modelReady && !trouble()) return "Loading the model… You can start.";
  if (toFill && damagedShare && !trouble()) return toFill > 9 ? `Filling… ${toFill} parts to go` : "Filling…";
  const size = `${width} × ${height} px`;
  if (!damagedShare) return size;
  return `${size} · ${damagedShare < 0.001 ? "under 0.1" : (100 * damagedShare).toFixed(1)} % invented`;
}

function showSaving() {
  const isWaiting = state.unsentStrokes > 0 || state.document?.saved === false;
  const isFailing = state.document?.cannotSave || (state.unsentStrokes > 0 && state.connection !== "open");
  let text = isWaiting ? "Saving…" : "Saved";
  if (isFailing) text = "Not saved";
  setText("saving", state.document ? text : "");
  element("saving").classList.toggle("failing", isFailing);
  element("saving").title = `The layers are in ${state.document?.folder}`;
}

subscribe(() => {
  showSaving();
  setText("activity", activity());
  setText("trouble", trouble() ?? "");
  element("trouble").hidden = !trouble();
  setText("empty", state.failure ?? "");
  element("empty").hidden = !state.failure;
});
