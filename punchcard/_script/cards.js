// A card's Tavern Helper scripts: its schema, its hooks on MVU's events, and the prompts that it injects.

const MVU_EVENTS = {
  VARIABLE_INITIALIZED: "mag_variable_initialized",
  VARIABLE_UPDATE_STARTED: "mag_variable_update_started",
  COMMAND_PARSED: "mag_command_parsed",
  SINGLE_VARIABLE_UPDATED: "mag_variable_updated",
  VARIABLE_UPDATE_ENDED: "mag_variable_update_ended",
  BEFORE_MESSAGE_UPDATE: "mag_before_message_update",
};
const BEFORE_A_PROMPT = ["GENERATION_STARTED", "GENERATION_AFTER_COMMANDS"];

// One script's error does not stop the others. Gives whether there was none.
async function guarded(script, action) {
  run.script = script;
  try {
    await action();
    return true;
  } catch (error) {
    run.failures.push([script, describe(error)]);
    return false;
  }
}

function listen(event, listener, { first = false, once = false } = {}) {
  const entry = { event, listener, once, script: run.script };
  _.remove(run.listeners, (each) => each.event === event && each.listener === listener);
  run.listeners[first ? "unshift" : "push"](entry);
  return { stop: () => void _.pull(run.listeners, entry) };
}

async function emit(event, ...given) {
  for (const entry of run.listeners.filter((each) => each.event === event)) {
    if (entry.once) _.pull(run.listeners, entry);
    const state = run.root?.[STATE];
    const changeable = _.compact([state, run.commands]);
    const before = JSON.stringify(changeable);
    if (await guarded(entry.script, () => entry.listener(...given))) continue;
    // A hook that fails half-way leaves nothing. The next is given the same objects, so they are refilled.
    JSON.parse(before).forEach((saved, index) => refill(changeable[index], saved));
    if (state) run.root[STATE] = state;
  }
}

function refill(target, saved) {
  if (Array.isArray(target)) target.length = 0;
  for (const key of Object.keys(target)) delete target[key];
  Object.assign(target, saved);
}

// There is no page, so whatever jQuery is asked to do to one is done to nothing.
const noElements = new Proxy(Object.freeze(function () {}.bind()), {
  get(target, key) {
    if (key in target && typeof key === "string") return target[key];
    return key === "then" || typeof key === "symbol" ? undefined : noElements;
  },
  apply: () => noElements,
});

function $(ready) {
  if (typeof ready === "function" && ready !== noElements) {
    const { script } = run;
    Promise.resolve().then(() => guarded(script, ready));
  }
  return noElements;
}

const scopeOf = (options) => ({ global: "global", chat: "local" })[options?.type ?? "chat"];

function getVariables(options) {
  return _.cloneDeep(options?.type === "message" ? stateRoot() : { ...variablesOf(scopeOf(options)) });
}

function replaceVariables(given, options) {
  const old = getVariables(options);
  for (const name of _.union(Object.keys(old), Object.keys(given))) {
    if (!_.isEqual(old[name], given[name])) write(scopeOf(options), [name], given[name]);
  }
}

function updateVariablesWith(update, options) {
  const replace = (updated) => (replaceVariables(updated, options), updated);
  const updated = update(getVariables(options));
  return updated instanceof Promise ? updated.then(replace) : replace(updated);
}

function messagesInRange(range, { role = "all" } = {}) {
  const [, from, to = from] = String(range).replaceAll("{{lastMessageId}}", lastId()).match(/^(-?\d+)(?:-(-?\d+))?$/);
  const [first, last] = _.sortBy([from, to].map((id) => (id < 0 ? lastId() + 1 + Number(id) : Number(id))));
  return messages({ since: first }).filter((each) => each.message_id <= last && ["all", each.role].includes(role));
}

function injectPrompts(prompts) {
  if (!run.mode && run.loaded) throw new Error("injectPrompts has no effect in a hook: give it a filter instead");
  for (const prompt of prompts) run.injected.set(prompt.id ?? Symbol(), { prompt, script: run.script });
  return { uninject: () => uninjectPrompts(prompts.map((each) => each.id)) };
}

const uninjectPrompts = (ids) => ids.forEach((id) => run.injected.delete(id));
const registerMvuSchema = (schema) => void run.schemas.push(schema);

const TavernHelper = {
  eventOn: (event, listener) => listen(event, listener),
  eventMakeLast: (event, listener) => listen(event, listener),
  eventMakeFirst: (event, listener) => listen(event, listener, { first: true }),
  eventOnce: (event, listener) => listen(event, listener, { once: true }),
  eventRemoveListener: (event, listener) =>
    void _.remove(run.listeners, (each) => each.event === event && each.listener === listener),
  eventEmit: emit,
  tavern_events: new Proxy({}, { get: (target, name) => name }),
  waitGlobalInitialized: async (name) => globalThis[name],
  errorCatched: (action) => action,
  getAllVariables: () => variablesOf(),
  getVariables,
  replaceVariables,
  updateVariablesWith,
  insertOrAssignVariables: (given, options) =>
    updateVariablesWith((old) => _.mergeWith(old, given, replacingLists), options),
  insertVariables: (given, options) => updateVariablesWith((old) => _.defaultsDeep(old, given), options),
  getLastMessageId: lastId,
  getCurrentMessageId: lastId,
  getChatMessages: messagesInRange,
  getScriptId: () => run.script,
  getButtonEvent: (name) => `button ${name}`,
  replaceScriptButtons() {},
  appendInexistentScriptButtons() {},
  registerVariableSchema() {},
  injectPrompts,
  uninjectPrompts,
};

provide({
  ..._.omit(TavernHelper, "getChatMessages"),
  TavernHelper,
  $,
  jQuery: $,
  registerMvuSchema,
  Mvu: {
    events: MVU_EVENTS,
    getMvuData: () => getVariables({ type: "message" }),
    replaceMvuData: async (given) => write("message", [STATE], given[STATE]),
    getMvuVariable(data, path, { default_value } = {}) {
      const value = _.get(data[STATE], path, default_value);
      return Array.isArray(value) && value.length === 2 && typeof value[1] === "string" ? value[0] : value;
    },
  },
});

// Modules

const KNOWN_MODULES = [
  [/\/mvu_zod(\.min)?\.js$/, () => ({ registerMvuSchema })],
  [/\/MagVarUpdate(@[^/]*)?\//i, () => ({})],
  [/(^|\/)zod(@[^/]*)?(\/v4)?(\/\+esm)?$/, () => ({ ...globalThis.z, default: globalThis.z })],
  [/(^|\/)lodash(-es)?(@[^/]*)?(\/\+esm)?$/, () => ({ ..._, default: _ })],
  [/(^|\/)yaml(@[^/]*)?(\/\+esm)?$/, () => ({ ...globalThis.YAML, default: globalThis.YAML })],
  [/(^|\/)klona(@[^/]*)?(\/\+esm)?$/, () => ({ klona: _.cloneDeep })],
];

async function evaluate(code) {
  const exports = {};
  // The inner block lets a script declare a name that is also a parameter.
  const body = () => `"use strict"; {${code}\n}`;
  await compile(`module ${code}`, ["__import", "__exports", "getChatMessages"], body)(load, exports, messagesInRange);
  return exports;
}

async function load(url) {
  const address = String(url).replace(/[?#].*/s, "");
  if (!run.modules.has(address)) {
    const code = ask("module", address);
    const known = KNOWN_MODULES.find(([pattern]) => pattern.test(address));
    if (code === null && !known) {
      throw new Error(`${address} is never fetched: give its file to punchcard.open(script_imports=...)`);
    }
    run.modules.set(address, code === null ? known[1]() : evaluate(code));
  }
  return run.modules.get(address);
}

// What the host calls

async function start({ name, code }) {
  // Not awaited: a script may wait for a page for ever, and what it registered first still counts.
  guarded(name, () => evaluate(code));
}

function registered() {
  run.loaded = true;
  return { schema: run.schemas.length > 0, events: _.uniq(run.listeners.map((each) => each.event)) };
}

async function injections() {
  for (const event of BEFORE_A_PROMPT) await emit(event, run.mode, {}, false);
  const found = [];
  for (const { prompt, script } of run.injected.values()) {
    await guarded(script, async () => {
      if (prompt.filter && !(await prompt.filter())) return;
      const { position, depth, role, content, should_scan = true } = prompt;
      found.push({ script, depth, role, text: String(content ?? ""), shown: position !== "none", scanned: !!should_scan });
    });
  }
  return found;
}

// As in mvu_zod, the top level keeps the keys that the schema does not name.
function check({ state }) {
  const { z } = globalThis;
  run.root = { [STATE]: state };
  run.loose ??= run.schemas
    .map((each) => (typeof each === "function" ? each() : each))
    .map((each) => (each instanceof z.ZodObject ? z.looseObject(each.shape) : each));
  const issues = [];
  for (const schema of run.loose) {
    const parsed = parseWith(schema, state);
    issues.push(...(parsed.issues ?? []));
    state = { ...state, ...(parsed.issues ? soundParts(schema, state) : parsed.data) };
  }
  return { state, issues };
}

function parseWith(schema, value) {
  try {
    const { data, error } = globalThis.z.safeParse(schema, value);
    return { data, issues: error?.issues.map((each) => `/${each.path.join("/")}: ${each.message}`) };
  } catch (error) {
    if (isOutOfMemory(error)) throw error;
    return { issues: [describe(error)] };
  }
}

// zod gives nothing for a value with one fault. This parses its members one by one, and keeps the faulty.
function soundParts(schema, value) {
  const { type, innerType, shape, valueType, element, in: first, out } = schema._zod.def;
  const member = (inner, each) => {
    const { data, issues } = parseWith(inner, each);
    return issues ? soundParts(inner, each) : data;
  };
  if (innerType) return soundParts(innerType, value);
  if (type === "pipe") return soundParts(first._zod.def.type === "transform" ? out : first, value);
  if (type === "array" && Array.isArray(value)) return value.map((each) => member(element, each));
  if (!_.isPlainObject(value)) return value;
  if (type === "record") return _.mapValues(value, (each) => member(valueType, each));
  if (type === "object") return { ...value, ..._.mapValues(shape, (inner, key) => member(inner, value[key])) };
  return value;
}

async function hook({ event, state, given }) {
  run.root = { [STATE]: state };
  run.commands = event === MVU_EVENTS.COMMAND_PARSED && given[0];
  const first = event === MVU_EVENTS.SINGLE_VARIABLE_UPDATED ? state : run.root;
  await emit(event, first, ...given);
  return { state: run.root[STATE], given: run.commands ? given : [] };
}
