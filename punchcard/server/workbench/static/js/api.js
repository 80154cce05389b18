// Calls the server: the public API under /v1, and the page's own routes under /workbench.

/** `status` is 0 if no answer came. `isGone` says that the story does not exist. */
export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
    this.isGone = status === 404 && /no session with the id|session .* was deleted/.test(message);
  }
}

/** `silent` is told of a request with no answer. `missing` may bring a story back, and `gone` is told if not. */
export const hooks = { silent() {}, async missing() {}, gone() {} };

function unanswered() {
  hooks.silent();
  throw new Refusal("The server did not answer. Nothing is lost: try again.");
}

async function request(method, path, { query = {}, body, headers = {}, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const isJson = body !== undefined && !(body instanceof Blob);
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, {
    method,
    signal,
    headers: isJson ? { "Content-Type": "application/json", ...headers } : headers,
    body: isJson ? JSON.stringify(body) : body,
  }).catch((error) => (signal?.aborted ? Promise.reject(error) : unanswered()));
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refusal(problem.detail, response.status);
}

const json = (response) => response.json().catch(unanswered);
const blob = (response) => response.blob().catch(unanswered);
const address = (id, root = "/workbench") => `${root}/sessions/${encodeURIComponent(id)}`;

/** A restart may have lost the story, so it is asked for once more after the page has put its copies back. */
async function ofStory(id, call) {
  try {
    return await call();
  } catch (error) {
    if (!error.isGone) throw error;
  }
  await hooks.missing();
  return call().catch((error) => {
    if (error.isGone) hooks.gone(id);
    throw error;
  });
}

const get = (id, path, query, root) =>
  ofStory(id, () => request("GET", address(id, root) + path, { query })).then(json);
const post = (id, path, body, more) =>
  ofStory(id, () => request("POST", address(id) + path, { body, ...more }));

/** Server-sent events, as pairs of a name and its data. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done;) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    for (const [name, data] of blocks.map((block) => block.split("\n")))
      yield [name.slice("event: ".length), JSON.parse(data.slice("data: ".length))];
  }
}

export const api = {
  turn: (id, turn) => get(id, `/turns/${turn}`, {}, "/v1"),
  state: (id, at, actor) => get(id, "/state", { at, actor }, "/v1"),
  save: (id) => request("GET", `${address(id, "/v1")}/save`).then(blob),
  restore: (id, save) => request("PUT", `${address(id, "/v1")}/save`, { body: save }),
  erase: (id) => request("DELETE", address(id, "/v1")),

  library: () => request("GET", "/workbench/library").then(json),
  stories: (cursor) => request("GET", "/workbench/sessions", { query: { cursor } }).then(json),
  example: () => request("POST", "/workbench/sessions").then(json),
  archive: (draft) => request("POST", "/workbench/archive", { body: draft }).then(blob),
  rename: (id, title) => ofStory(id, () => request("PATCH", address(id), { body: { title } })),
  story: (id, through) => get(id, "", { through }),
  rows: (id, query) => get(id, "/rows", query),
  changes: (id, query) => get(id, "/changes", query),
  display: (id, at) => `${address(id)}/display?at=${at}`,
  preview: (id, view) => post(id, "/preview", view).then(json),
  lint: (id, view) => post(id, "/lint", view).then(json),
  scenario: (id, wish) => post(id, "/scenario", wish).then(json),
  open: (id, files) => post(id, "/files", files).then(json),
  recast: (id, change) => post(id, "/cast", change).then(json),
  copy: (id, change) => post(id, "/copy", change).then(json),
  correct: (id, correction) => post(id, "/memory", correction).then(json),
  say: (id, said, key) => post(id, "/say", said, { headers: { "Idempotency-Key": key } }).then(json),
  play: (id, view, signal) => post(id, "/play", view, { signal }).then(events),
};
