// The profile as cli/format/flame.c writes it, and the sums over it. Times are microseconds.
// Nothing recurses: a stack may be thousands of frames deep.

const data = JSON.parse(document.getElementById("data").textContent);
const KINDS = ["managed", "native", "kernel", "other"];
const SAMPLE_TYPES = ["unreadable", "External", "Managed"];
const ACTIVITIES = ["running", "blocked", "runnable", "not running", "lost"];
const RUNNING = 0;
const bucketCount = Math.max(1, Math.ceil(data.durationUs / data.bucketUs));

// "App!Shop.Cart.Total(int32)" reads "Cart.Total" where there is little room.
function shortName(name, kind) {
  const method = name.slice(name.indexOf("!") + 1);
  if (kind === "other" || method === "?") return name;
  if (kind !== "managed") return method.replace(/(?<=\w)\(.*$/s, "");
  const dots = [];
  let depth = 0, end = 0;
  for (; end < method.length && (depth > 0 || method[end] !== "("); end++) {
    depth += "[<".includes(method[end]) - "]>".includes(method[end]);
    if (depth === 0 && method[end] === "." && method[end - 1] !== ".") dots.push(end);
  }
  return method.slice((dots.at(-2) ?? -1) + 1, end).replace(/`\d+(\[.*\])?(?=[.+])/, "") || name;
}

function makeFrame(name, kind) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 997;
  const module = kind === "other" ? "" : name.slice(0, Math.max(name.indexOf("!"), 0));
  return { name, kind, module, label: shortName(name, kind), tint: (hash % 7) * 0.05, matches: false };
}

// Callers that have only an offset or "?" for a name say no more than their module does, so the
// graph draws a chain of them as one frame.
const chains = new Map();
function chainOf(frame) {
  const lacksSymbol = frame.label.startsWith(`${frame.module}+0x`) || frame.name.endsWith("!?");
  if (frame.kind !== "native" || !lacksSymbol) return null;
  if (!chains.has(frame.module))
    chains.set(frame.module, makeFrame(`${frame.module} (no symbols)`, "native"));
  return chains.get(frame.module);
}

const frames = [];
for (let i = 0; i < data.frames.length; i += 2)
  frames.push(makeFrame(data.frames[i + 1], KINDS[data.frames[i]]));
for (const frame of frames) frame.chain = chainOf(frame);
const leaves = [null, makeFrame("[blocked]", "waiting"), makeFrame("[runnable]", "waiting"),
  makeFrame("[off-cpu]", "waiting"), makeFrame("[lost]", "other")];
// Managed only leaves some stacks empty, such as those of the JIT compiler's thread.
const noStackFrame = makeFrame("[no stack]", "other");
const rootFrame = makeFrame("all", "other");

const states = [];
for (let i = 0; i < data.states.length; i += 3)
  states.push({ node: data.states[i], type: data.states[i + 1], activity: data.states[i + 2] });
// One word for what the thread was doing.
for (const state of states)
  state.doing = state.activity === RUNNING ? SAMPLE_TYPES[state.type] : ACTIVITIES[state.activity];

const parentOf = node => node - data.nodes[2 * node];
const frameOf = node => frames[data.nodes[2 * node + 1]];
const inMode = (state, mode) => mode === "wall" || state.activity === RUNNING;

function forEachCell(mode, visit) {
  for (let i = 0; i < data.cells.length; i += 3)
    if (inMode(states[data.cells[i]], mode)) visit(data.cells[i], data.cells[i + 1], data.cells[i + 2]);
}

// The frames that `nettracectl report` counts for a state, innermost first.
function stackOf(state, managedOnly) {
  const stack = leaves[state.activity] ? [leaves[state.activity]] : [];
  for (let node = state.node; node !== 0; node = parentOf(node)) {
    const frame = frameOf(node);
    if (!managedOnly || (frame.kind !== "native" && frame.kind !== "kernel")) stack.push(frame);
  }
  return stack.length ? stack : [noStackFrame];
}

// For the graph only. The innermost frame, and one that the search picks out, stay as they are.
function foldChains(stack, innermost) {
  const folded = [];
  stack.forEach((frame, depth) => {
    const standsAlone = !frame.chain || depth === innermost || (frame.matches && !frame.chain.matches);
    if (standsAlone) folded.push(frame);
    else if (folded.at(-1) !== frame.chain) folded.push(frame.chain);
  });
  return folded;
}

// A wait's self time belongs to the frame that waits, and not to the [blocked] under it.
const innermostOf = (state, stack) => state.activity !== RUNNING && stack.length > 1 ? 1 : 0;
const isMatched = (state, stack) => foldChains(stack, innermostOf(state, stack)).some(frame => frame.matches);

function makeCall(frame, parent) {
  return { frame, parent, children: new Map(), total: 0, self: 0, matched: 0, doing: {} };
}

function charge(call, state, us, matches) {
  call.total += us;
  call.doing[state.doing] = (call.doing[state.doing] ?? 0) + us;
  if (matches) call.matched += us;
}

// The tree of calls in the chosen range, and each method's sums, in which recursion counts once.
// The sums must equal those of cli/format/ranking.c, so they are taken before any folding.
function summarize({ mode, managedOnly, inverted, range }) {
  const times = new Float64Array(states.length);
  forEachCell(mode, (state, bucket, us) => {
    if (!range || (bucket >= range[0] && bucket < range[1])) times[state] += us;
  });
  const root = makeCall(rootFrame, null), methods = new Map();
  states.forEach((state, index) => {
    const us = times[index];
    if (!us) return;
    const stack = stackOf(state, managedOnly);
    const innermost = innermostOf(state, stack), drawn = foldChains(stack, innermost);
    const matches = drawn.some(frame => frame.matches);
    for (const frame of new Set(stack)) {
      if (!methods.has(frame)) methods.set(frame, makeCall(frame, null));
      charge(methods.get(frame), state, us, matches);
    }
    methods.get(stack[innermost]).self += us;
    let call = root;
    charge(call, state, us, matches);
    for (const frame of inverted ? drawn : drawn.reverse()) {
      if (!call.children.has(frame)) call.children.set(frame, makeCall(frame, call));
      call = call.children.get(frame);
      charge(call, state, us, matches);
    }
    if (!inverted) call.self += us;
  });
  return { root, methods: [...methods.values()] };
}

// For each bucket: Managed, External and waiting time, and the part that the search matches.
function activityOverTime({ mode, managedOnly, query }) {
  const buckets = Array.from({ length: bucketCount }, () => ({ managed: 0, native: 0, waiting: 0, match: 0 }));
  const layers = states.map(state => {
    if (query && isMatched(state, stackOf(state, managedOnly))) return "match";
    return state.activity !== RUNNING ? "waiting" : state.doing === "Managed" ? "managed" : "native";
  });
  forEachCell(mode, (state, bucket, us) => {
    buckets[Math.min(bucket, bucketCount - 1)][layers[state]] += us;
  });
  return buckets;
}

// Plain text matches in any letter case, since names are full of what a pattern would misread.
function markMatches(query) {
  const lower = query.toLowerCase();
  let test = name => query !== "" && name.toLowerCase().includes(lower);
  let isValid = true;
  if (/^\/.+\/$/s.test(query)) {
    try {
      const pattern = new RegExp(query.slice(1, -1), "i");
      test = name => pattern.test(name);
    } catch {
      isValid = false;
    }
  }
  for (const frame of [...frames, ...leaves.slice(1), noStackFrame])
    frame.matches = test(frame.name) || test(frame.label);
  // A search that fits a whole chain need not take it apart.
  for (const chain of chains.values()) chain.matches = test(chain.name);
  return isValid;
}
