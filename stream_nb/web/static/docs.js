// Draws /openapi.json, with a form for trying each route. Swagger UI would need outside assets.

import { $, api, ask, el, prose, quiet, route, send, token } from "./common.js";

const WARNING = "Send is real: this route changes the model that is named above.";
const examples = []; // functions that fit a form to a model of this server, unless the reader has edited it

const row = (...cells) => el("tr", {}, ...cells.map((cell) => el("td", {}, ...[cell].flat())));

function typeName(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.items) return `array of ${typeName(schema.items)}`;
  const choices = schema.enum ?? schema.anyOf?.map(typeName) ?? [schema.type ?? []].flat();
  return choices.join(" | ");
}

function suggest(field, value) {
  if (field.value === field.defaultValue) field.value = field.defaultValue = value;
}

// Examples name a model and a class that exist, so that sending one as it is makes neither.
async function fitExamples() {
  const { models, default: preferred } = await api("v1/models");
  const model = models.includes(preferred) ? preferred : models[0];
  if (model === undefined) return;
  const [label] = Object.keys((await api(route(model))).classes);
  for (const fit of examples) fit(model, label);
}

function operation(path, method, { summary, description, parameters = [], requestBody, responses, ...more }) {
  const inputs = parameters.map(({ name, schema }) =>
    el("input", { ariaLabel: name, defaultValue: schema.examples?.[0] ?? "", placeholder: schema.default ?? "" }),
  );
  const request = requestBody?.content["application/json"];
  const example = (changes) => JSON.stringify({ ...request.example, ...changes }, null, 2);
  const body = request && el("textarea", { rows: 6, ariaLabel: "Body", defaultValue: example() });
  examples.push((model, label) => {
    for (const [i, { name }] of parameters.entries()) if (name === "model") suggest(inputs[i], model);
    if (label && request?.example.label) suggest(body, example({ label }));
  });
  const output = el("pre", { role: "status" });

  async function submit(event) {
    event.preventDefault();
    let target = path.slice(1);
    const query = new URLSearchParams();
    for (const [i, { name, in: place }] of parameters.entries()) {
      if (place === "path") target = target.replace(`{${name}}`, encodeURIComponent(inputs[i].value));
      else if (inputs[i].value) query.set(name, inputs[i].value);
    }
    if (more["x-changes-model"] && !ask(`${method} /${target} changes real data. Send it?`)) return;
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
    el("p", {}, ...prose(description), more["x-role"] ? quiet(` Least role: ${more["x-role"]}.`) : ""),
    el(
      "form",
      { onsubmit: submit },
      el("table", {}, ...parameters.map((p, i) => row(el("code", {}, p.name), prose(p.description), inputs[i]))),
      ...(request ? [el("h3", {}, "Body ", quiet(typeName(request.schema))), body] : []),
      ...(more["x-changes-model"] ? [el("p", { className: "banner" }, WARNING)] : []),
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
$("token").addEventListener("change", () => fitExamples().catch(() => {}));
$("login").addEventListener("submit", (event) => event.preventDefault());

const { info, paths, components } = await api("openapi.json");
$("about").append(...prose(info.description));
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, spec] of Object.entries(methods)) $("routes").append(operation(path, method.toUpperCase(), spec));
}
$("schemas").append(...Object.entries(components.schemas).map(([name, schema]) => object(name, schema)));
await fitExamples().catch(() => {}); // without the token, the examples stay as the server wrote them
