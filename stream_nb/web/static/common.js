// Shared by the page and the API reference.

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

// `path` is relative, so that the pages also work under a proxy's prefix.
export function send(path, method, body) {
  const headers = { "Content-Type": "application/json" };
  // A server's token is ASCII, and fetch would throw on much else.
  if (/^[!-~]+$/.test(token.get())) headers.Authorization = `Bearer ${token.get()}`;
  return fetch(path, { method, headers, body, signal: AbortSignal.timeout(30000) });
}

// A GET, or a POST of `value`. An error carries the HTTP status, or none if the server did not answer.
export async function api(path, value) {
  let response, body;
  try {
    response = await send(path, value ? "POST" : "GET", JSON.stringify(value));
    body = await response.json();
  } catch {
    throw new Error("The server is not answering.");
  }
  if (!response.ok) throw Object.assign(new Error(body.detail), { status: response.status });
  return body;
}

export const route = (model) => `v1/models/${encodeURIComponent(model)}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

// A named bar. `full` is the share that fills it, and `reference` adds a tick.
export function barRow(tag, name, share, { full = 1, reference } = {}) {
  const fill = el("span", { className: "fill" });
  fill.style.width = percent(share / full);
  const track = el("span", { className: "track" }, fill);
  if (reference !== undefined) {
    const tick = track.appendChild(el("span", { className: "tick" }));
    tick.style.left = percent(reference / full);
    track.title = `Baseline ${percent(reference)}`;
  }
  const label = el("span", { className: "name", title: name }, name);
  return el(tag, { className: "row" }, label, track, el("span", { className: "value" }, percent(share)));
}
