// Typed access to the page's elements, and short messages.

const NOTICE_MS = 9000;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function typed(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page has no ${kind.name} named ${id}.`);
  return found;
}

/** @param {string} id */
export const element = (id) => typed(id, HTMLElement);

/** @param {string} id */
export const button = (id) => typed(id, HTMLButtonElement);

/** @param {string} key The buttons that have a `data-` attribute of this name. */
export const buttonsWith = (key) => [...document.querySelectorAll("button")].filter((each) => key in each.dataset);

/**
 * Only a real change touches the element, since a screen reader speaks each one.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** @param {HTMLCanvasElement} canvas */
export function contextOf(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This browser has no 2D canvas.");
  return context;
}

/** @param {string} text */
export function notify(text) {
  const notice = document.createElement("p");
  notice.textContent = text;
  element("notices").append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
