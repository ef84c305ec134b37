// Starts the page, and keeps it in step with the server, which holds the layers for every tab.

import "./advice.js";
import "./exporting.js";
import "./gestures.js";
import "./keys.js";
import "./status.js";
import "./toolbar.js";
import { WRONG_TOKEN, request, statusOf } from "./api.js";
import { notify, sleep } from "./dom.js";
import { findAgain } from "./finding.js";
import { recoverStrokes } from "./outbox.js";
import { camera, tiles } from "./stage.js";
import { state, update } from "./state.js";

/** @import { DocumentStatus, ServerState } from "./types.js" */

const RETRY_MS = 500;
const USUAL_SIDE_PX = 2000; // the first brushes suit a picture up to this size, and grow with a larger one
const FIRST_SIZES = state.sizes;

let shownPicture = "";

/** @param {DocumentStatus} opened */
function showNewPicture(opened) {
  const growth = Math.min(Math.ceil(Math.max(opened.width, opened.height) / USUAL_SIDE_PX), 3);
  const { find, damage, lines, hints } = FIRST_SIZES;
  const sizes = { find: find * growth, damage: damage * growth, lines: lines * growth, hints: hints * growth };
  if (!shownPicture) update({ sizes });
  shownPicture = state.picture;
  camera.show(opened);
}

/** @param {ServerState} server */
async function follow({ revision, changed, notices, picture, document, failure }) {
  const isNewSession = document?.session !== state.document?.session;
  const pictures = isNewSession || !state.revision ? await (await request("pictures")).json() : state.pictures;
  if (isNewSession) tiles.clear();
  else if (changed?.length !== 0) tiles.markChanged(changed, revision);
  update({ revision, picture, pictures, document, failure, connection: "open" });
  notices.forEach(notify);
  if (!isNewSession || !document) return;
  update({ placing: null });
  if (picture !== shownPicture) showNewPicture(document);
  recoverStrokes();
  if (state.step === "find") findAgain();
}

/** A hidden tab must not hold one of the browser's few connections to the server. */
async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

update();
for (;;) {
  await untilVisible();
  try {
    await follow(await (await request(`state?since=${state.revision}`)).json());
  } catch (error) {
    update({ connection: statusOf(error) === WRONG_TOKEN ? "refused" : "lost", revision: 0 });
    await sleep(RETRY_MS);
  }
}
