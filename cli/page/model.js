// The sums over a profile for one view. Nothing recurses: a stack may be thousands of frames deep.

const IS_SHOWN = { all: () => true, managed: frame => frame.kind === "managed", app: frame => frame.isOwn };
const rootFrame = makeFrame("all", "other");

const isSubject = frame => frame.kind === "other" && /^\[(awaits |type (?!loading]$))/.test(frame.name);
const shownAs = (frame, byLine) => byLine ? frame : frame.method;

// The frames that `nettracectl report --lines` counts for a series, innermost first. This follows
// cli/profile/view.c and cli/profile/slice.c.
function stackOf(profile, { state, thread }, view) {
  const { nodes } = profile.data, isShown = IS_SHOWN[view.frames], stack = [];
  let hasCalls = false, hasWork = false, callee = null;
  for (let node = state.node; node !== 0; node -= nodes[2 * node]) {
    const frame = profile.frames[nodes[2 * node + 1]];
    if (!frame) continue;
    hasCalls ||= frame.kind !== "other";
    hasWork ||= frame.kind !== "other" && callee?.kind === "other" && callee.name !== "[unknown]";
    callee = frame;
    if (frame.kind === "other" || isShown(frame)) stack.push(frame);
  }
  // The marker of a process would keep the two sides of a comparison from meeting.
  if (subject.comparison && hasCalls && callee.kind === "other" && callee.name !== "[unknown]") stack.pop();
  if (view.frames === "app" && hasCalls && !hasWork && !stack.some(frame => frame.isOwn))
    stack.unshift(profile.notApp);
  if (view.byThread && thread.marker) stack.push(thread.marker);
  if (view.byEndpoint && (thread.marker || state.mode === "awaits")) stack.push(thread.endpointMarker);
  if (profile.leaves[state.activity]) stack.unshift(profile.leaves[state.activity]);
  return stack.length ? stack : [profile.noStack];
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
const hasMatch = (drawn, byLine) => drawn.some(frame => shownAs(frame, byLine).matches);

// For each series, the first one that has the same stack in this view. A stack is then walked once.
function firstWithSameStack(profile, view) {
  const firsts = [];
  return profile.series.map(({ state }, index) =>
    view.byThread || view.byEndpoint ? index : firsts[state.index] ??= index);
}

function makeCall(frame, parent) {
  return { frame, parent, children: new Map(), total: 0, self: 0, matched: 0, doing: DOINGS.map(() => 0),
    lines: null, lastStack: -1, twin: null };
}

function callOf(calls, frame, parent = null) {
  let call = calls.get(frame);
  if (!call) calls.set(frame, call = makeCall(frame, parent));
  return call;
}

// A line's time includes that of the calls which it makes.
function chargeLine(call, frame, amount) {
  if (frame.place) (call.lines ??= new Map()).set(frame, (call.lines.get(frame) ?? 0) + amount);
}

// False if this stack was charged to the call already, so that recursion counts once.
function charge(call, { index, amount, doing, matches }) {
  if (call.lastStack === index) return false;
  call.lastStack = index;
  call.total += amount;
  call.doing[doing] += amount;
  if (matches) call.matched += amount;
  return true;
}

// These sums must equal those of cli/format/ranking.c, so they are taken before any folding.
function chargeTables({ methods, lines }, stack, innermost, weight, byLine) {
  for (const frame of stack) {
    const method = callOf(methods, shownAs(frame, byLine));
    charge(method, weight);
    if (frame.place && charge(callOf(lines, frame), weight)) chargeLine(method, frame, weight.amount);
  }
  // A subject is no call, so what is allocated, thrown or awaited is its caller's own too.
  const hasOwner = isSubject(stack[innermost]) && stack.length > innermost + 1;
  for (const frame of stack.slice(innermost, innermost + 1 + hasOwner)) {
    methods.get(shownAs(frame, byLine)).self += weight.amount;
    if (frame.place) lines.get(frame).self += weight.amount;
  }
}

function chargeTree(root, drawn, weight, { inverted, byLine }) {
  let call = root;
  charge(call, weight);
  for (const frame of inverted ? drawn : drawn.reverse()) {
    call = callOf(call.children, shownAs(frame, byLine), call);
    charge(call, weight);
    chargeLine(call, frame, weight.amount);
  }
  if (!inverted) call.self += weight.amount;
}

// The tree of calls in the view's range, and the sums of each method and each line.
function summarize(profile, view, keepsStack = () => true) {
  const amounts = new Float64Array(profile.series.length), firsts = firstWithSameStack(profile, view);
  const [first, end] = view.range ?? [0, Infinity];
  profile.forEachCell(view, (series, bucket, amount) => {
    if (bucket >= first && bucket < end) amounts[firsts[series]] += amount;
  });
  const sums = { root: makeCall(rootFrame, null), methods: new Map(), lines: new Map() };
  profile.series.forEach((series, index) => {
    const stack = amounts[index] && stackOf(profile, series, view);
    if (!stack || !keepsStack(stack)) return;
    const innermost = innermostOf(series.state, stack), drawn = foldChains(stack, innermost);
    const weight = { index, amount: amounts[index], doing: series.state.doing, matches: hasMatch(drawn, view.byLine) };
    chargeTables(sums, stack, innermost, weight, view.byLine);
    chargeTree(sums.root, drawn, weight, view);
  });
  return sums;
}

// For each bucket: the amount that is marked, and the rest by Managed, External and waiting time.
function activityOverTime(profile, view) {
  const layers = Object.fromEntries(["match", "managed", "native", "waiting"]
    .map(name => [name, new Float64Array(profile.bucketCount)]));
  const firsts = firstWithSameStack(profile, view), layerOfSeries = firsts.map(() => null);
  const findLayer = series => {
    const { state } = series, stack = (view.query || view.frame) && stackOf(profile, series, view);
    if (stack && hasMatch(foldChains(stack, innermostOf(state, stack)), view.byLine)) return layers.match;
    return state.activity !== RUNNING ? layers.waiting : state.doing === MANAGED ? layers.managed : layers.native;
  };
  profile.forEachCell(view, (series, bucket, amount) => {
    (layerOfSeries[firsts[series]] ??= findLayer(profile.series[series]))[bucket] += amount;
  });
  return layers;
}

