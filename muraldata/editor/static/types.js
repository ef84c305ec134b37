// The shapes of what the page and the server exchange.

/** @typedef {"find" | "damage" | "lines" | "hints"} Step */
/** @typedef {"brush" | "eraser" | "lasso" | "picker" | "hand"} Tool */
/** @typedef {"damage-dab" | "sound-dab"} Dab */
/** @typedef {"damage" | "lines" | "hints" | Dab} Paint */
/** @typedef {{x: number, y: number}} Point */
/** @typedef {[left: number, top: number, right: number, bottom: number]} Box In pixels of the scan. */

/**
 * @typedef {object} Stroke
 * @property {string} id
 * @property {Paint} paint
 * @property {"brush" | "lasso"} shape
 * @property {boolean} erase
 * @property {number[]} colour Red, green and blue, for a hint.
 * @property {[x: number, y: number, diameter: number][]} points
 */

/**
 * @typedef {object} DocumentStatus
 * @property {string} session Changes whenever a picture is opened.
 * @property {number} width
 * @property {number} height
 * @property {number} levels
 * @property {boolean} saved
 * @property {boolean} cannotSave
 * @property {string | null} trouble
 * @property {string} folder
 * @property {boolean} canUndo
 * @property {boolean} canRedo
 * @property {boolean} modelReady
 * @property {number} toFill
 * @property {number} damagedShare
 * @property {"found" | "mask" | "drawing" | null} proposal
 * @property {boolean} proposesInView
 */

/**
 * @typedef {object} ServerState
 * @property {number} revision
 * @property {Box[] | null} changed Since the revision that was asked about. Null stands for everything.
 * @property {string[]} notices
 * @property {string} picture
 * @property {DocumentStatus | null} document
 * @property {string | null} failure Why the picture could not be opened.
 */

/** @typedef {{id: string, name: string, begun: boolean}} Picture */

export {};
