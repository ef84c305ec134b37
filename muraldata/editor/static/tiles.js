// The tiles of the scan and of the layers: fetched as they come into view, and again when the server changes them.

import { request } from "./api.js";
import { sleep } from "./dom.js";
import { state } from "./state.js";

/** @import { Box } from "./types.js" */
/** @typedef {"scan" | "layers"} Kind */
/** @typedef {{level: number, row: number, column: number}} Place */
/**
 * @typedef {object} Tile
 * @property {Kind} kind
 * @property {Place} place
 * @property {Map<string, ImageBitmap> | null} sprites Null until it has first arrived.
 * @property {number} revision Of the server, when it made these sprites.
 * @property {number} changedAt The last revision that is known to have changed it.
 * @property {boolean} isLoading
 */

export const TILE_PX = 256;
const MAX_REQUESTS = 3; // a browser allows six, and a stroke must never wait for one
const SPARE_TILES = 400;
const RETRY_MS = 500;

/**
 * @param {Place} place
 * @returns {Box}
 */
export function boxOf({ level, row, column }) {
  const side = TILE_PX * 2 ** level;
  return [column * side, row * side, (column + 1) * side, (row + 1) * side];
}

/**
 * @param {Box} a
 * @param {Box} b
 */
const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/**
 * The places that cover a box, its middle first.
 * @param {Box} box
 * @param {number} level
 */
export function placesIn(box, level) {
  const [left, top, right, bottom] = box.map((edge) => edge / (TILE_PX * 2 ** level));
  const places = [];
  for (let row = Math.floor(top); row < bottom; row++) {
    for (let column = Math.floor(left); column < right; column++) places.push({ level, row, column });
  }
  const middle = { row: (top + bottom - 1) / 2, column: (left + right - 1) / 2 };
  const distance = (/** @type {Place} */ place) => Math.hypot(place.row - middle.row, place.column - middle.column);
  return places.sort((a, b) => distance(a) - distance(b));
}

/**
 * @param {Kind} kind
 * @param {Place} place
 */
const pathOf = (kind, { level, row, column }) => `${kind}/${level}/${row}/${column}`;

/** @param {Tile} tile */
const isCurrent = (tile) => tile.sprites !== null && tile.revision >= tile.changedAt;

/** @param {Response} response A PNG with the named sprites below each other. */
async function spritesIn(response) {
  const names = (response.headers.get("X-Sprites") ?? "").split(",").filter(Boolean);
  const png = await response.blob();
  /** @type {Map<string, ImageBitmap>} */
  const sprites = new Map();
  if (!names.length) return sprites;
  const sheet = await createImageBitmap(png);
  if (names.length === 1) return sprites.set(names[0], sheet);
  for (const [number, name] of names.entries()) {
    sprites.set(name, await createImageBitmap(sheet, 0, number * TILE_PX, TILE_PX, TILE_PX));
  }
  sheet.close();
  return sprites;
}

export class Tiles {
  /** @type {Map<string, Tile>} The longest unused comes first. */
  #tiles = new Map();
  /** @type {Tile[]} */
  #wanted = [];
  #requests = 0;

  /** @param {() => void} onArrival */
  constructor(onArrival) {
    this.onArrival = onArrival;
  }

  clear() {
    this.#tiles.clear();
    this.#wanted = [];
  }

  /**
   * @param {Kind} kind
   * @param {Place} place
   */
  spritesAt(kind, place) {
    return this.#tiles.get(pathOf(kind, place))?.sprites;
  }

  /** @param {Place[]} places What is in view. */
  want(places) {
    this.#wanted = [...places.map((at) => this.#use("scan", at)), ...places.map((at) => this.#use("layers", at))];
    for (const [path, tile] of this.#tiles) {
      if (this.#tiles.size <= this.#wanted.length + SPARE_TILES) break;
      tile.sprites?.forEach((sprite) => sprite.close());
      this.#tiles.delete(path);
    }
    this.#fetchMore();
  }

  /**
   * @param {Box[] | null} boxes
   * @param {number} revision
   */
  markChanged(boxes, revision) {
    for (const tile of this.#tiles.values()) {
      const isTouched = !boxes || boxes.some((box) => overlap(box, boxOf(tile.place)));
      if (tile.kind === "layers" && isTouched) tile.changedAt = revision;
    }
    this.#fetchMore();
  }

  /** @param {number} revision True if all that is in view is at least as new as this. */
  show(revision) {
    const isNewEnough = (/** @type {Tile} */ tile) => isCurrent(tile) || tile.revision >= revision;
    return state.revision >= revision && this.#wanted.every(isNewEnough);
  }

  get hasScan() {
    return this.#wanted.length > 0 && this.#wanted.every((tile) => tile.kind !== "scan" || tile.sprites);
  }

  get areCurrent() {
    return this.#wanted.length > 0 && this.#wanted.every(isCurrent);
  }

  /**
   * @param {Kind} kind
   * @param {Place} place
   */
  #use(kind, place) {
    const path = pathOf(kind, place);
    const tile = this.#tiles.get(path) ?? { kind, place, sprites: null, revision: 0, changedAt: 0, isLoading: false };
    this.#tiles.delete(path);
    this.#tiles.set(path, tile);
    return tile;
  }

  #fetchMore() {
    const needed = this.#wanted.filter((tile) => !isCurrent(tile) && !tile.isLoading);
    for (const tile of needed.slice(0, MAX_REQUESTS - this.#requests)) this.#fetch(tile);
  }

  /** @param {Tile} tile */
  async #fetch(tile) {
    tile.isLoading = true;
    this.#requests++;
    try {
      const response = await request(`pictures/${state.picture}/${pathOf(tile.kind, tile.place)}`);
      const sprites = await spritesIn(response);
      tile.sprites?.forEach((sprite) => sprite.close());
      tile.sprites = sprites;
      tile.revision = Number(response.headers.get("X-Revision"));
      this.onArrival();
    } catch {
      await sleep(RETRY_MS); // the status line tells of a server that has gone
    }
    tile.isLoading = false;
    this.#requests--;
    this.#fetchMore();
  }
}
