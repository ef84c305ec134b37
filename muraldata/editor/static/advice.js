// The one line that says what to do next.

import { element, setText } from "./dom.js";
import { isReviewingFile, state, subscribe } from "./state.js";
import { LEAST_PAIRS, pairCount } from "./tracing.js";

const FOR_STEP = {
  find: "Violet is proposed as damage. Correct it with more dabs, and accept it.",
  damage: "Paint over a loss, rim included, and it is filled. For many small losses, use Find.",
  lines: "Draw the missing outlines through each loss, and close them: colour spreads up to a line.",
  hints: "Alt-click to pick a colour. A dab in a loss then colours the outlined part around it.",
};
const FOR_MISSING_DAB = {
  "damage-dab": "Dab a little damage, then a little sound paint. The rest is proposed for you.",
  "sound-dab": "Now choose Sound, and dab each colour of the sound paint.",
};

/** @param {NonNullable<typeof state.placing>} points */
function forPlacing({ tracing, scan }) {
  if (tracing.length > scan.length) return "Now click the same spot on the scan.";
  if (scan.length > tracing.length) return "Now click the same spot on the tracing.";
  if (pairCount() === 0) return "Click a spot on the tracing that you can also find on the scan.";
  if (pairCount() < LEAST_PAIRS) return "Click another spot, far from the first.";
  return "Add more pairs of spots where the violet lines do not fit.";
}

function advice() {
  if (state.placing) return forPlacing(state.placing);
  if (state.document?.proposal === "mask") return "Violet is the damage in this file.";
  if (state.document?.proposal === "drawing") return "Violet is the drawing in this file.";
  if (state.step === "find" && state.missingDab) return FOR_MISSING_DAB[state.missingDab];
  if (state.step === "find" && !state.document?.proposal) return "Dab again, or move the view, to find more.";
  return FOR_STEP[state.step];
}

subscribe(() => {
  setText("advice", advice());
  element("advice").classList.toggle("asking", isReviewingFile() || state.step === "find");
});
