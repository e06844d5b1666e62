// Shared by the page and the API reference. It has the one way to fetch, to show an error and to confirm.

const TIMEOUT_MS = 30000;
export const PATIENCE_MS = 3600000; // for work that reads the whole ledger
const SKEW_MS = 5000; // the Date header counts whole seconds, and lags, so less is no sign of a wrong clock
let skew = 0;

export const $ = (id) => document.getElementById(id);

// Children that are strings become text nodes. Nothing on these pages is ever parsed as HTML.
export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const token = {
  get: () => sessionStorage.getItem("stream-nb.token") ?? "",
  set: (value) => sessionStorage.setItem("stream-nb.token", value.trim()),
};

// Who is at the page. Without a named token, labels go under the name that this browser was given.
export const ownName = kept(localStorage, "name");
if (!ownName.get()) ownName.set(`guest-${1000 + (crypto.getRandomValues(new Uint32Array(1))[0] % 9000)}`);
export const me = { name: null, role: null };
export const myName = () => me.name ?? ownName.get();

// `path` is relative, so that the pages also work under a proxy's prefix.
export function send(path, method, body, timeout = TIMEOUT_MS) {
  const headers = { "Content-Type": "application/json", "X-Reviewer": encodeURIComponent(ownName.get().toWellFormed()) };
  // A server's token is ASCII, and fetch would throw on much else.
  if (/^[!-~]+$/.test(token.get())) headers.Authorization = `Bearer ${token.get()}`;
  return fetch(path, { method, headers, body, signal: AbortSignal.timeout(timeout) });
}

// A GET, or a POST of `value`. An error carries the HTTP status, or none if the server did not answer.
export async function api(path, value, timeout) {
  let response, body;
  try {
    response = await send(path, value ? "POST" : "GET", JSON.stringify(value), timeout);
    body = await response.json();
  } catch {
    throw new Error("The server is not answering.");
  }
  const ahead = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(ahead) > SKEW_MS ? ahead : 0;
  if (!response.ok) throw Object.assign(new Error(body.detail), { status: response.status, reason: body.reason });
  return body;
}

export const ask = (question) => confirm(question);

export function say(box, text, className = "quiet") {
  Object.assign(box, { textContent: text, className });
}

const latest = new WeakMap();

// Says `doing` in `box` until `work` ends. Gives null if it failed, which `box` then says, or if a later attempt or
// a `cancel` on that box has overtaken it.
export async function attempt(box, doing, work) {
  const mine = Symbol();
  latest.set(box, mine);
  say(box, doing);
  const result = await work().catch((error) => error);
  if (latest.get(box) !== mine) return null;
  if (result instanceof Error) say(box, result.message, "error");
  else say(box, "");
  return result instanceof Error ? null : result;
}

export function cancel(box) {
  latest.delete(box);
  say(box, "");
}

// In epoch milliseconds. The later of two labels wins, so a browser's wrong clock must not date them.
export const serverTime = () => Date.now() + skew;

export const route = (model) => `v1/models/${encodeURIComponent(model)}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export const range = ([low, high]) => `${percent(low)} to ${percent(high)}`;
// A class, or a list of labels.
export const labelText = (label) => (Array.isArray(label) ? label.join(", ") || "none of these" : String(label));
export const quiet = (...parts) => el("span", { className: "quiet" }, ...parts);
export const button = (text, onclick, className = "") => el("button", { type: "button", onclick, className }, text);

// Turns `these` into code.
export const prose = (text = "") => text.split("`").map((part, i) => (i % 2 ? el("code", {}, part) : part));

export function clock(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

// A JSON value in `localStorage` or `sessionStorage`. Users' text never goes there: `erase` could not reach it.
export function kept(storage, name, initial) {
  const key = `stream-nb.${name}`;
  return {
    get: () => JSON.parse(storage.getItem(key)) ?? initial,
    set: (value) => storage.setItem(key, JSON.stringify(value)),
  };
}
