// Asking for a proposal whenever the dabs or the view change, and telling the server what is in view.

import { messageOf, request } from "./api.js";
import { notify } from "./dom.js";
import { afterStrokes } from "./outbox.js";
import { camera, stageEvents, tiles } from "./stage.js";
import { state, update } from "./state.js";

const REST_MS = 150;

let isOutdated = false;
let restTimer = 0;
let reportedView = "";

function view() {
  const [left, top, right, bottom] = camera.view;
  return { left, top, right, bottom };
}

/** One request at a time, and beside the strokes' queue, so that no dab waits for a proposal. */
export async function findAgain() {
  isOutdated = true;
  if (state.isFinding) return;
  update({ isFinding: true });
  try {
    while (isOutdated && state.step === "find" && state.document) {
      await afterStrokes();
      isOutdated = false;
      const response = await request(`pictures/${state.picture}/find`, { ...view(), rim_px: state.rim });
      const { missing } = await response.json();
      update({ missingDab: missing });
    }
    if (state.step !== "find") await request(`pictures/${state.picture}/discard`, {});
  } catch (error) {
    notify(messageOf(error));
  }
  update({ isFinding: false });
}

// The first report makes the server load its model, so it waits for the scan to show.
function reportView() {
  const key = JSON.stringify([state.document?.session, view()]);
  if (key === reportedView || !tiles.hasScan) return;
  reportedView = key;
  clearTimeout(restTimer);
  restTimer = setTimeout(() => {
    request(`pictures/${state.picture}/view`, view()).catch(() => (reportedView = ""));
    if (state.step === "find" && state.document?.proposesInView) findAgain();
  }, REST_MS);
}
stageEvents.addEventListener("frame", reportView);
