// Draws /openapi.json, with a form for trying each route. Swagger UI would need outside assets.

import { $, api, el, send, token } from "./common.js";

const prose = (text = "") => text.split("`").map((part, i) => (i % 2 ? el("code", {}, part) : part));
const row = (...cells) => el("tr", {}, ...cells.map((cell) => el("td", {}, ...[cell].flat())));
const quiet = (text) => el("span", { className: "quiet" }, text);

function typeName(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.items) return `array of ${typeName(schema.items)}`;
  const choices = schema.enum ?? schema.anyOf?.map(typeName) ?? [schema.type ?? []].flat();
  return choices.join(" | ");
}

function operation(path, method, { summary, description, parameters = [], requestBody, responses }) {
  const inputs = parameters.map(({ name, schema }) =>
    el("input", { ariaLabel: name, value: schema.examples?.[0] ?? "", placeholder: schema.default ?? "" }),
  );
  const request = requestBody?.content["application/json"];
  const body = request && el("textarea", { rows: 6, ariaLabel: "Body", value: JSON.stringify(request.example, null, 2) });
  const output = el("pre", { role: "status" });

  async function submit(event) {
    event.preventDefault();
    let target = path.slice(1);
    const query = new URLSearchParams();
    for (const [i, { name, in: place }] of parameters.entries()) {
      if (place === "path") target = target.replace(`{${name}}`, encodeURIComponent(inputs[i].value));
      else if (inputs[i].value) query.set(name, inputs[i].value);
    }
    try {
      const response = await send(`${target}?${query}`, method, body?.value);
      const isJson = response.headers.get("Content-Type") === "application/json";
      const text = isJson ? JSON.stringify(await response.json(), null, 2) : await response.text();
      output.textContent = `${response.status} ${response.statusText}\n\n${text}`;
    } catch {
      output.textContent = "The server is not answering.";
    }
  }

  const replies = Object.entries(responses).map(([status, { description, content }]) =>
    row(el("code", {}, status), prose(description), quiet(typeName(content?.["application/json"]?.schema))),
  );
  return el(
    "details",
    { className: "card" },
    el("summary", {}, el("code", {}, el("b", {}, method), path), quiet(summary)),
    el("p", {}, ...prose(description)),
    el(
      "form",
      { onsubmit: submit },
      el("table", {}, ...parameters.map((p, i) => row(el("code", {}, p.name), prose(p.description), inputs[i]))),
      ...(request ? [el("h3", {}, "Body ", quiet(typeName(request.schema))), body] : []),
      el("button", { className: "primary" }, "Send"),
    ),
    output,
    el("h3", {}, "Replies"),
    el("table", {}, ...replies),
  );
}

function object(name, { description, properties }) {
  const fields = Object.entries(properties).map(([key, schema]) =>
    row(el("code", {}, key), quiet(typeName(schema)), prose(schema.description)),
  );
  const summary = el("summary", {}, el("code", {}, name), quiet(description));
  return el("details", { className: "card" }, summary, el("table", {}, ...fields));
}

$("token").value = token.get();
$("token").addEventListener("input", () => token.set($("token").value));
$("login").addEventListener("submit", (event) => event.preventDefault());

const { info, paths, components } = await api("openapi.json");
$("about").append(...prose(info.description));
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, spec] of Object.entries(methods)) $("routes").append(operation(path, method.toUpperCase(), spec));
}
$("schemas").append(...Object.entries(components.schemas).map(([name, schema]) => object(name, schema)));
