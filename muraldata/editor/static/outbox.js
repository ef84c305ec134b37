// Strokes and commands go to the server in order, while drawing goes on. The browser stores each finished stroke
// until the server has it on disk, so neither a reload nor a killed server loses one.

import { OTHER_PICTURE, UNREACHABLE, WRONG_TOKEN, messageOf, request, statusOf } from "./api.js";
import { count, notify, sleep } from "./dom.js";
import { state, subscribe, update } from "./state.js";

/** @import { Stroke } from "./types.js" */
/** @typedef {{picture: string, stroke: Stroke, revision?: number}} Entry It has a revision once it is painted. */

const STORED_PREFIX = "stroke ";
const RETRY_MS = 500;
const MALFORMED = [413, 422];
const TOO_BUSY = 503;
const PASSING = [UNREACHABLE, WRONG_TOKEN, OTHER_PICTURE, TOO_BUSY];

/** @type {Set<Entry>} What the page draws itself, until the server's tiles show it. */
export const overlaid = new Set();
/** @type {Set<Entry>} Painted by a server that could not write them. */
const notOnDisk = new Set();
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/**
 * @template T
 * @param {() => Promise<T>} task
 */
function enqueue(task) {
  const result = queue.then(task);
  queue = result.catch(() => {});
  return result;
}

export const afterStrokes = () => queue;

/** @param {Entry} entry */
const unstore = (entry) => localStorage.removeItem(STORED_PREFIX + entry.stroke.id);

/** @param {Entry} entry */
async function deliver(entry) {
  for (;;) {
    try {
      const answer = await (await request(`pictures/${entry.picture}/strokes`, entry.stroke)).json();
      entry.revision = answer.revision;
      if (answer.onDisk) unstore(entry);
      else notOnDisk.add(entry);
      return;
    } catch (error) {
      if (!PASSING.includes(statusOf(error))) {
        const isHopeless = MALFORMED.includes(statusOf(error));
        notify(`A stroke ${isHopeless ? "was lost" : "waits until its picture is opened again"}. ${messageOf(error)}`);
        if (isHopeless) unstore(entry);
        overlaid.delete(entry);
        return;
      }
      await sleep(RETRY_MS);
    }
  }
}

/** @param {Entry} entry */
async function send(entry) {
  overlaid.add(entry);
  update({ unsentStrokes: state.unsentStrokes + 1 });
  await enqueue(() => deliver(entry));
  update({ unsentStrokes: state.unsentStrokes - 1 });
}

/** Ids sort by time, which is the order in which stored strokes are sent again. */
export const newStrokeId = () => `${Date.now()}-${crypto.randomUUID()}`;

/** @param {Stroke} stroke */
export function sendStroke(stroke) {
  const entry = { picture: state.picture, stroke };
  try {
    localStorage.setItem(STORED_PREFIX + stroke.id, JSON.stringify(entry));
  } catch {
    notify("The browser's storage is full. Keep this tab open until your work is saved.");
  }
  return send(entry);
}

/** For a picture that has just been opened: send what an earlier page or server did not get to save. */
export function recoverStrokes() {
  for (const entry of overlaid) if (entry.revision !== undefined) overlaid.delete(entry);
  notOnDisk.clear();
  const onTheirWay = new Set([...overlaid].map((entry) => entry.stroke.id));
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORED_PREFIX));
  /** @type {Entry[]} */
  const stored = keys.sort().map((key) => JSON.parse(localStorage.getItem(key) ?? "{}"));
  const missed = stored.filter((entry) => entry.picture === state.picture && !onTheirWay.has(entry.stroke.id));
  missed.forEach(send);
  for (const { id, name } of state.pictures) {
    const isWaiting = id !== state.picture && stored.some((entry) => entry.picture === id);
    if (isWaiting) notify(`Open ${name} to recover strokes that have not been saved.`);
  }
  if (missed.length) notify(`Recovered ${count(missed.length, "stroke")} that had not been saved.`);
}

/**
 * A request about the open picture, after the strokes before it.
 * @param {string} path
 * @param {object | Blob} body
 */
export function requestInTurn(path, body = {}, picture = state.picture) {
  return enqueue(() => request(`pictures/${picture}/${path}`, body));
}

/**
 * The same, with a failure shown as a notice.
 * @param {string} path
 * @param {object | Blob} body
 * @param {string | null} busy What the status line says meanwhile.
 */
export async function command(path, body = {}, busy = null, picture = state.picture) {
  if (state.connection !== "open") return null;
  if (busy) update({ busy });
  try {
    return await requestInTurn(path, body, picture);
  } catch (error) {
    notify(messageOf(error));
    return null;
  } finally {
    if (busy) update({ busy: null });
  }
}

subscribe(() => {
  for (const entry of notOnDisk) {
    if (state.document?.saved && state.revision >= (entry.revision ?? Infinity)) {
      unstore(entry);
      notOnDisk.delete(entry);
    }
  }
});

addEventListener("beforeunload", (event) => {
  if (state.unsentStrokes || state.document?.cannotSave) event.preventDefault();
});
