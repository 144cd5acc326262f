// The profile as cli/format/flame.c writes it, and the sums over it. Times are microseconds,
// and other amounts are in the unit of their mode.
// Nothing recurses: a stack may be thousands of frames deep.

const data = JSON.parse(document.getElementById("data").textContent);
const KINDS = ["managed", "native", "kernel", "other"];
const SAMPLE_TYPES = ["unreadable", "External", "Managed"];
const ACTIVITIES = ["running", "blocked", "runnable", "not running", "lost"];
const RUNNING = 0;
const bucketCount = Math.max(1, Math.ceil(data.durationUs / data.bucketUs));

// "App!Shop.Cart.Total(int32)" and "Shop.Cart.Total" read "Cart.Total" where there is little room.
function shortName(name, kind, module) {
  const hasModule = name.startsWith(`${module || "?"}!`);
  const method = hasModule ? name.slice((module || "?").length + 1) : name;
  if (kind === "other" || method === "?") return name;
  if (kind !== "managed") return method.replace(/(?<=\w)\(.*$/s, "");
  const dots = [];
  let depth = 0, end = 0;
  for (; end < method.length && (depth > 0 || method[end] !== "(" || !hasModule); end++) {
    depth += "[<".includes(method[end]) - "]>".includes(method[end]);
    if (depth === 0 && method[end] === "." && method[end - 1] !== ".") dots.push(end);
  }
  const start = dots.at(/\.lambda#\d+$/.test(method) ? -3 : -2) ?? -1;
  return method.slice(start + 1, end).replace(/`\d+(\[.*\])?(?=[.+])/, "") || name;
}

// A frame stands for a whole method, unless atLine() made it.
function makeFrame(name, kind, module = "", isOwn = false) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 997;
  const frame = { name, kind, module, isOwn, label: shortName(name, kind, module), tint: (hash % 7) * 0.05 };
  return Object.assign(frame, { method: frame, matches: false });
}

function atLine(method, file, line) {
  const place = `${file.split(/[/\\]/).at(-1)}:${line}`;
  return { ...method, name: `${method.name} at ${place}`, label: `${method.label}:${line}`, place, path: `${file}:${line}` };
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

const frames = [], methodFrames = new Map();
for (let i = 0; i < data.frames.length / 2; i++) {
  const [kind, name] = data.frames.slice(2 * i, 2 * i + 2);
  const [isOwn, line, file, module] = data.details.slice(4 * i, 4 * i + 4);
  if (!methodFrames.has(name)) methodFrames.set(name, makeFrame(name, KINDS[kind], module, isOwn));
  frames.push(line ? atLine(methodFrames.get(name), file, line) : methodFrames.get(name));
}
for (const frame of frames) frame.chain = chainOf(frame);
const leaves = [null, makeFrame("[blocked]", "waiting"), makeFrame("[runnable]", "waiting"),
  makeFrame("[off-cpu]", "waiting"), makeFrame("[lost]", "other")];
// Managed only leaves some stacks empty, such as those of the JIT compiler's thread.
const noStackFrame = makeFrame("[no stack]", "other");
const notAppFrame = makeFrame("[not the application]", "other");
const rootFrame = makeFrame("all", "other");

const states = [];
for (let i = 0; i < data.states.length; i += 3)
  states.push({ node: data.states[i], type: data.states[i + 1], activity: data.states[i + 2],
    mode: data.modes[data.stateModes[i / 3]]?.name });
// One word for what the thread was doing.
for (const state of states)
  state.doing = state.activity === RUNNING ? SAMPLE_TYPES[state.type] : ACTIVITIES[state.activity];

const parentOf = node => node - data.nodes[2 * node];
const frameOf = node => frames[data.nodes[2 * node + 1]];
const modes = new Map(data.modes.slice(1).map(mode => [mode.name, mode]));
const isThreadTime = mode => mode === "cpu" || mode === "wall";
const inMode = (state, mode) =>
  state.mode ? state.mode === mode : mode === "wall" || (mode === "cpu" && state.activity === RUNNING);
const isSubject = frame => frame.kind === "other" && /^\[(awaits |type (?!loading]$))/.test(frame.name);

function forEachCell(mode, visit) {
  for (let i = 0; i < data.cells.length; i += 3)
    if (inMode(states[data.cells[i]], mode)) visit(data.cells[i], data.cells[i + 1], data.cells[i + 2]);
}

const IS_SHOWN = { all: () => true, managed: frame => frame.kind === "managed", app: frame => frame.isOwn };

// The frames that `nettracectl report --lines` counts for a state, innermost first. This follows
// cli/profile/view.c.
function linesOf(state, frameChoice) {
  const stack = [];
  let hasCalls = false, hasWork = false, callee = null;
  for (let node = state.node; node !== 0; node = parentOf(node)) {
    const frame = frameOf(node);
    hasCalls ||= frame.kind !== "other";
    hasWork ||= frame.kind !== "other" && callee?.kind === "other" && callee.name !== "[unknown]";
    callee = frame;
    if (frame.kind === "other" || IS_SHOWN[frameChoice](frame)) stack.push(frame);
  }
  if (frameChoice === "app" && hasCalls && !hasWork && !stack.some(frame => frame.isOwn))
    stack.unshift(notAppFrame);
  if (leaves[state.activity]) stack.unshift(leaves[state.activity]);
  return stack.length ? stack : [noStackFrame];
}

const shownAs = (frame, byLine) => byLine ? frame : frame.method;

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

function isMatched(state, { frameChoice, byLine }) {
  const stack = linesOf(state, frameChoice);
  return foldChains(stack, innermostOf(state, stack)).some(frame => shownAs(frame, byLine).matches);
}

function makeCall(frame, parent) {
  return { frame, parent, children: new Map(), total: 0, self: 0, matched: 0, doing: {}, lines: null };
}

function callOf(calls, frame, parent = null) {
  if (!calls.has(frame)) calls.set(frame, makeCall(frame, parent));
  return calls.get(frame);
}

// A line's time includes that of the calls which it makes.
function chargeLine(call, frame, us) {
  if (frame.place) (call.lines ??= new Map()).set(frame, (call.lines.get(frame) ?? 0) + us);
}

function charge(call, state, us, matches) {
  call.total += us;
  call.doing[state.doing] = (call.doing[state.doing] ?? 0) + us;
  if (matches) call.matched += us;
}

// The tree of calls in the chosen range, and each method's sums, in which recursion counts once.
// The sums must equal those of cli/format/ranking.c, so they are taken before any folding.
function summarize({ mode, frameChoice, byLine, inverted, range }) {
  const times = new Float64Array(states.length);
  forEachCell(mode, (state, bucket, us) => {
    if (!range || (bucket >= range[0] && bucket < range[1])) times[state] += us;
  });
  const root = makeCall(rootFrame, null), methods = new Map(), lines = new Map();
  states.forEach((state, index) => {
    const us = times[index];
    if (!us) return;
    const stack = linesOf(state, frameChoice), shown = stack.map(frame => shownAs(frame, byLine));
    const innermost = innermostOf(state, stack), drawn = foldChains(stack, innermost);
    const matches = drawn.some(frame => shownAs(frame, byLine).matches);
    for (const frame of new Set(shown)) charge(callOf(methods, frame), state, us, matches);
    methods.get(shown[innermost]).self += us;
    for (const frame of new Set(stack.filter(one => one.place))) {
      charge(callOf(lines, frame), state, us, matches);
      chargeLine(methods.get(shownAs(frame, byLine)), frame, us);
    }
    // A subject is no call, so what is allocated, thrown or awaited is its caller's own too.
    const owner = isSubject(stack[0]) && stack.length > 1 ? 1 : innermost;
    if (owner !== innermost) methods.get(shown[owner]).self += us;
    if (stack[owner].place) lines.get(stack[owner]).self += us;
    let call = root;
    charge(call, state, us, matches);
    for (const frame of inverted ? drawn : drawn.reverse()) {
      call = callOf(call.children, shownAs(frame, byLine), call);
      charge(call, state, us, matches);
      chargeLine(call, frame, us);
    }
    if (!inverted) call.self += us;
  });
  return { root, methods: [...methods.values()], lines: [...lines.values()] };
}

// For each bucket: Managed, External and waiting time, and the part that the search matches.
function activityOverTime({ mode, frameChoice, byLine, query }) {
  const buckets = Array.from({ length: bucketCount }, () => ({ managed: 0, native: 0, waiting: 0, match: 0 }));
  const layers = states.map(state => {
    if (query && isMatched(state, { frameChoice, byLine })) return "match";
    return state.activity !== RUNNING ? "waiting" : state.doing === "Managed" ? "managed" : "native";
  });
  forEachCell(mode, (state, bucket, us) => {
    buckets[Math.min(bucket, bucketCount - 1)][layers[state]] += us;
  });
  return buckets;
}

// Plain text matches in any letter case, since names are full of what a pattern would misread.
// A name that was clicked matches only itself, and its lines.
function markMatches({ query, isExact }) {
  const lower = query.toLowerCase();
  let test = name => query !== "" && name.toLowerCase().includes(lower);
  let isValid = true;
  if (isExact) {
    test = name => name === query;
  } else if (/^\/.+\/$/s.test(query)) {
    try {
      const pattern = new RegExp(query.slice(1, -1), "i");
      test = name => pattern.test(name);
    } catch {
      isValid = false;
    }
  }
  for (const frame of [...frames, ...methodFrames.values(), ...leaves.slice(1), noStackFrame, notAppFrame])
    frame.matches = test(frame.name) || test(frame.label) || test(frame.method.name);
  // A search that fits a whole chain need not take it apart.
  for (const chain of chains.values()) chain.matches = test(chain.name);
  return isValid;
}
