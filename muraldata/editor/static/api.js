// Requests to the server.

const TOKEN_KEY = "token";

// The token comes after the link's #, which a browser sends nowhere. Once it is stored, the tabs of an earlier start
// use it too.
function takeToken() {
  if (location.hash.length > 1) {
    localStorage.setItem(TOKEN_KEY, location.hash.slice(1));
    history.replaceState(null, "", location.pathname);
  }
}
takeToken();
addEventListener("hashchange", takeToken);

export const UNREACHABLE = 0;
export const WRONG_TOKEN = 401;
export const OTHER_PICTURE = 409;
export const WOULD_REPLACE = 412;

export class RequestError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof RequestError ? error.status : UNREACHABLE);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof RequestError ? error.message : "The editor does not answer.");

/**
 * @param {string} path
 * @param {object | Blob} [body] With one, the request is a POST.
 */
export async function request(path, body) {
  const headers = new Headers({ Authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` });
  /** @type {RequestInit} With its cache, a browser would make one tab wait for the same request of another. */
  const options = { headers, method: body ? "POST" : "GET", cache: "no-store" };
  if (body instanceof Blob) {
    options.body = body;
  } else if (body) {
    options.body = JSON.stringify(body);
    headers.set("Content-Type", "application/json");
  }
  const response = await fetch(`api/${path}`, options);
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ detail: "That failed. The editor's terminal says why." }));
  throw new RequestError(response.status, refusal.detail);
}
