// Calls the server: the public API under /v1, and the page's own routes under /workbench.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function send(method, path, query = {}, body = undefined) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, {
    method,
    headers: isJson ? { "Content-Type": "application/json" } : {},
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new Refusal("The server does not answer. Your edits are kept: start it again, then reload.");
  });
  if (response.ok)
    return response.headers.get("Content-Type").includes("json") ? response.json() : response.blob();
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refusal(problem.detail, response.status);
}

const v1 = (id) => `/v1/sessions/${encodeURIComponent(id)}`;
const own = (id) => `/workbench/sessions/${encodeURIComponent(id)}`;

export const api = {
  turn: (id, turn) => send("GET", `${v1(id)}/turns/${turn}`),
  state: (id, at, actor) => send("GET", `${v1(id)}/state`, { at, actor }),
  changes: (id, cursor, actor) => send("GET", `${v1(id)}/changes`, { cursor, actor, limit: 20 }),
  checkout: (id, turn) => send("POST", `${v1(id)}/checkout`, {}, { turn }),
  swipe: (id) => send("POST", `${v1(id)}/swipe`, {}, {}),
  append: (id, message) => send("POST", `${v1(id)}/turns`, {}, message),
  erase: (id) => send("DELETE", v1(id)),

  library: () => send("GET", "/workbench/library"),
  example: () => send("POST", "/workbench/sessions"),
  archive: (draft) => send("POST", "/workbench/archive", {}, draft),
  story: (id) => send("GET", own(id)),
  recast: (id, cast) => send("POST", `${own(id)}/cast`, {}, cast),
  open: (id, file, join) => send("PUT", `${own(id)}/file`, { name: file.name, join }, file),
  branch: (id, through) => send("GET", `${own(id)}/branch`, { through }),
  rows: (id, query) => send("GET", `${own(id)}/rows`, query),
  preview: (id, view) => send("POST", `${own(id)}/preview`, {}, view),
  scenario: (id, wish) => send("POST", `${own(id)}/scenario`, {}, wish),
};
