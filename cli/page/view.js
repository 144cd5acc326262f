
// Draws what model.js adds up. Names reach the page only through textContent.

const ROW_PX = 20, MIN_FRAME_PX = 1.5, MIN_LABEL_PX = 26, CHARACTER_PX = 7, MAX_METHODS = 200;
const MAX_LINES = 8, MAX_TIP_LINES = 5;
const $ = id => document.getElementById(id);
const weighed = [...new Set(data.cells.filter((_, i) => i % 3 === 0))].map(index => states[index]);
const hasCpu = data.knowsScheduler && weighed.some(state => inMode(state, "cpu"));
const hasWall = !hasCpu || weighed.some(state => leaves[state.activity]?.kind === "waiting" && state.node);
const causeModes = [...modes.keys()].filter(mode =>
  !isThreadTime(mode) && (mode === data.mode || weighed.some(state => state.mode === mode)));
const hasLines = frames.some(frame => frame.place), hasApp = frames.some(frame => frame.isOwn);

const choice = {
  mode: !isThreadTime(data.mode) ? data.mode : !hasCpu || (hasWall && data.mode === "wall") ? "wall" : "cpu",
  frameChoice: "all", byLine: hasLines && Boolean(data.showsLines), inverted: false, byTotal: false,
  query: "", isExact: false,
  range: null, // [first bucket, bucket past the last]
  zoom: [],    // frames, from the root down
};
let sums, buckets;

function formatTime(us) {
  const units = [[3600e6, "h"], [60e6, "min"], [1e6, "s"], [1e3, "ms"]];
  const [scale, name] = units.find(([least]) => us >= least) ?? units.at(-1);
  return `${Number((us / scale).toPrecision(3))} ${name}`;
}

function formatSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

// In the order of `enum unit`.
const formatAmount = amount => [formatTime, formatSize, String][modes.get(choice.mode).unit](amount);

const percent = (part, whole = sums.root.total) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const bucketStart = bucket => Math.min(bucket * data.bucketUs, data.durationUs);

function clockTime(us) {
  return new Date(data.startMs + us / 1000).toLocaleTimeString([], {
    hourCycle: "h23", hour: "2-digit", minute: "2-digit", second: "2-digit",
    fractionalSecondDigits: data.bucketUs < 1e6 ? 2 : undefined,
  });
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function describe(call) {
  if (!isThreadTime(choice.mode)) return "";
  return Object.entries(call.doing).sort((a, b) => b[1] - a[1])
    .map(([doing, us]) => `${percent(us, call.total)} ${doing}`).join(", ");
}

function drawGraph() {
  const width = $("graph").clientWidth, boxes = document.createDocumentFragment();
  let rows = 0;
  const addBox = (call, x, px, depth) => {
    const { module, label, kind, tint, matches } = call.frame;
    const box = element("div", `frame ${kind}${matches ? " match" : ""}`, px < MIN_LABEL_PX ? "" : label);
    if (!label.startsWith(`${module}+`) && !label.endsWith("!?") &&
        (label.length + module.length + 3) * CHARACTER_PX < px)
      box.dataset.module = module;
    box.style.cssText = `left:${x}px;top:${depth * ROW_PX}px;width:${Math.max(px - 1, 1)}px;--tint:${tint}`;
    box.call = call;
    rows = Math.max(rows, depth + 1);
    return boxes.appendChild(box);
  };

  // A zoom outlives a change of range as far as its frames are still there.
  let top = sums.root, depth = 0;
  for (; top.children.has(choice.zoom[depth]); depth++) {
    addBox(top, 0, width, depth).classList.add("above");
    top = top.children.get(choice.zoom[depth]);
  }
  for (const pending = top.total ? [[top, 0, depth]] : []; pending.length;) {
    const [call, left, row] = pending.pop();
    const box = addBox(call, left, call.total / top.total * width, row);
    let x = left;
    for (const child of [...call.children.values()].sort((a, b) => b.total - a.total)) {
      const px = child.total / top.total * width;
      if (px >= MIN_FRAME_PX) pending.push([child, x, row + 1]);
      else if (child.matched) box.classList.add("holds-match");
      x += px;
    }
  }
  $("graph").replaceChildren(rows ? boxes : element("p", "", "No samples here."));
  $("graph").style.height = `${rows * ROW_PX}px`;
  $("reset").disabled = !depth && !choice.range && !choice.query;
  drawLines(top.frame.method);
}

function drawRows(body, calls, limit, byTotal, textOf) {
  const [first, second] = byTotal ? ["total", "self"] : ["self", "total"];
  const listed = calls.sort((a, b) => b[first] - a[first] || b[second] - a[second]).slice(0, limit);
  body.replaceChildren(...listed.map(call => {
    const row = Object.assign(document.createElement("tr"), { call });
    row.append(element("td", "", percent(call.self)), element("td", "", percent(call.total)),
      element("td", `name ${call.frame.kind}`, textOf(call.frame)));
    return row;
  }));
}

const fitsSearch = call => !choice.query || call.frame.matches;

function drawMethods() {
  drawRows($("methods"), sums.methods.filter(fitsSearch), MAX_METHODS, choice.byTotal, frame => frame.label);
}

// The lines of the method that the graph is zoomed to; or, if that has none, of the listed methods.
function drawLines(method) {
  const own = sums.lines.filter(line => line.frame.method === method);
  const lines = own.length ? own : sums.lines.filter(fitsSearch);
  $("lines-table").hidden = choice.byLine || !lines.length;
  $("lines-title").textContent = own.length ? `Hottest lines of ${method.label}` : "Hottest lines";
  drawRows($("lines"), lines, MAX_LINES, choice.byTotal || own.length > 0 || choice.isExact,
    frame => own.length ? frame.place : `${frame.place}  ${frame.method.label}`);
}

function drawStrip(range = choice.range) {
  const canvas = $("strip"), pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
  const width = canvas.width = canvas.clientWidth * devicePixelRatio;
  const height = canvas.height = canvas.clientHeight * devicePixelRatio;
  const xOf = bucket => Math.round(bucketStart(bucket) / data.durationUs * width);
  const peak = Math.max(1, ...buckets.map(b => b.managed + b.native + b.waiting + b.match));
  const layers = ["match", "managed", "native", "waiting"]
    .map(name => [name, `hsl(${style.getPropertyValue(`--${name}`)})`]);
  buckets.forEach((bucket, index) => {
    const stretch = Math.min(data.bucketUs / (bucketStart(index + 1) - bucketStart(index)), 4);
    let y = height;
    pen.globalAlpha = !range || (index >= range[0] && index < range[1]) ? 1 : 0.3;
    for (const [name, color] of layers) {
      const px = bucket[name] * stretch / peak * height * 0.92;
      pen.fillStyle = color;
      pen.fillRect(xOf(index), y -= px, xOf(index + 1) - xOf(index), px);
    }
  });
  $("range").textContent = "Drag above to pick a range";
  if (!range) return;
  pen.globalAlpha = 1;
  pen.strokeStyle = style.getPropertyValue("--accent");
  pen.lineWidth = 2 * devicePixelRatio;
  pen.strokeRect(xOf(range[0]), 0, xOf(range[1]) - xOf(range[0]), height);
  const [from, until] = range.map(bucketStart);
  $("range").textContent = `${clockTime(from)} to ${clockTime(until)} (${formatTime(until - from)})`;
}

// Each track is drawn against its own peak. A total is shown as a rate.
const TRACKS = [
  ["GC pauses", at => at.gc_pause_ns / 1e9, true, share => `${(100 * share).toFixed(0)}% of the time`, 0.01],
  ["Heap", at => at.heap_bytes, false, formatSize, 16 << 20],
  ["Queued work", at => at.queued_work, false, String, 10],
  ["Throttled", at => at.throttled_ns / 1e9, true, rate => `${rate.toFixed(2)} s a second`, 0.01],
];

function drawTracks() {
  const place = seconds => 100 * (seconds * 1e6 - data.startMs * 1e3) / data.durationUs;
  for (const [name, read, isTotal, format, leastPeak] of TRACKS) {
    const values = data.intervals.map(at => read(at) / (isTotal ? at.until_time - at.from_time : 1));
    const peak = Math.max(0, ...values);
    if (peak < leastPeak) continue;
    const track = $("tracks").appendChild(element("div", "track", ""));
    data.intervals.forEach((at, index) => {
      const bar = track.appendChild(element("i", "", ""));
      bar.style.cssText = `left:${place(at.from_time)}%;width:${place(at.until_time) - place(at.from_time)}%;` +
        `height:${100 * values[index] / peak}%`;
      bar.title = `${clockTime(at.from_time * 1e6 - data.startMs * 1e3)}: ${format(values[index])}`;
    });
    track.append(element("span", "", `${name}, up to ${format(peak)}`));
  }
}

function describeTotal(root) {
  const { phrase, samples, byTicks } = modes.get(choice.mode);
  const detail = isThreadTime(choice.mode) ? (root.total ? `: ${describe(root)}` : "")
    : `; shares from ${samples} samples in all${byTicks ? ", by timer ticks, which are rough" : ""}`;
  return `${formatAmount(root.total)} ${phrase}${detail}`;
}

function update(changes = {}) {
  Object.assign(choice, changes);
  const isValid = markMatches(choice);
  sums = summarize(choice);
  buckets = activityOverTime(choice);
  const pressed = {
    cpu: choice.mode === "cpu", wall: choice.mode === "wall", managed: choice.frameChoice === "managed",
    app: choice.frameChoice === "app", "by-line": choice.byLine,
    inverted: choice.inverted, "by-self": !choice.byTotal, "by-total": choice.byTotal,
  };
  for (const mode of causeModes) pressed[mode] = choice.mode === mode;
  for (const [id, isOn] of Object.entries(pressed)) $(id).setAttribute("aria-pressed", isOn);
  $("search").value = choice.query;
  const { root } = sums;
  $("summary").textContent = describeTotal(root);
  $("matches").textContent = !choice.query ? "" : !isValid ? "That is not a valid pattern"
    : root.matched ? `Matched ${percent(root.matched)} (${formatAmount(root.matched)})` : "No match";
  drawStrip();
  drawGraph();
  drawMethods();
}

function showTip(event, lines) {
  const tip = $("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.map(line => element("div", "", line)));
  tip.style.left = tip.style.top = 0;
  const below = event.clientY + 18, above = event.clientY - tip.offsetHeight - 10;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : Math.max(above, 0)}px`;
}

function describeLines(call) {
  if (call.frame.place) return [call.frame.path];
  return [...call.lines ?? []].sort((a, b) => b[1] - a[1]).slice(0, MAX_TIP_LINES)
    .map(([line, us]) => `${percent(us, call.total)} at ${line.place}`);
}

const callAt = event => event.target.closest(".frame, tr")?.call;

function listenToCalls() {
  for (const area of [$("graph"), $("methods"), $("lines")]) {
    area.onmouseleave = event => showTip(event, null);
    area.onmousemove = event => {
      const call = callAt(event);
      showTip(event, call && [call.frame.name, `${formatAmount(call.total)} (${percent(call.total)})` +
        (call.self ? `, of which self ${formatAmount(call.self)} (${percent(call.self)})` : ""), describe(call),
        ...describeLines(call)]);
    };
  }
  $("graph").onclick = event => {
    if (!callAt(event)) return;
    choice.zoom = [];
    for (let call = callAt(event); call.parent; call = call.parent) choice.zoom.unshift(call.frame);
    drawGraph();
  };
  $("methods").onclick = $("lines").onclick = event => {
    const { name } = shownAs(callAt(event).frame, choice.byLine);
    update({ query: choice.query === name ? "" : name, isExact: choice.query !== name });
  };
}

function listenToStrip() {
  const strip = $("strip");
  let anchor = null;
  const bucketAt = event => {
    const us = (event.clientX - strip.getBoundingClientRect().left) / strip.clientWidth * data.durationUs;
    return Math.max(0, Math.min(Math.floor(us / data.bucketUs), bucketCount - 1));
  };
  const rangeTo = event => Math.abs(event.clientX - anchor.clientX) < 3 ? null
    : [Math.min(bucketAt(anchor), bucketAt(event)), Math.max(bucketAt(anchor), bucketAt(event)) + 1];
  strip.onpointerdown = event => {
    anchor = event;
    strip.setPointerCapture(event.pointerId);
  };
  strip.onpointermove = event => {
    const index = bucketAt(event), us = Object.values(buckets[index]).reduce((a, b) => a + b);
    const threads = (us / (bucketStart(index + 1) - bucketStart(index) || 1)).toFixed(2);
    showTip(event, [clockTime(bucketStart(index)), modes.get(choice.mode).unit ? formatAmount(us)
      : `${threads} ${choice.mode === "cpu" ? "cores busy" : "threads"}`]);
    if (anchor) drawStrip(rangeTo(event));
  };
  strip.onpointerleave = event => showTip(event, null);
  strip.onpointerup = event => {
    if (anchor) update({ range: rangeTo(event) });
    anchor = null;
  };
}

function listenToControls() {
  $("cpu").onclick = () => update({ mode: "cpu" });
  $("wall").onclick = () => update({ mode: "wall" });
  for (const mode of causeModes) {
    const button = element("button", "", mode[0].toUpperCase() + mode.slice(1));
    $("modes").append(Object.assign(button, { id: mode, onclick: () => update({ mode }) }));
  }
  for (const id of ["managed", "app"])
    $(id).onclick = () => update({ frameChoice: choice.frameChoice === id ? "all" : id, zoom: [] });
  $("by-line").onclick = () => update({ byLine: !choice.byLine, zoom: [] });
  $("inverted").onclick = () => update({ inverted: !choice.inverted, zoom: [] });
  $("by-self").onclick = () => update({ byTotal: false });
  $("by-total").onclick = () => update({ byTotal: true });
  $("reset").onclick = () => update({ zoom: [], range: null, query: "", isExact: false });
  $("search").oninput = () => update({ query: $("search").value, isExact: false });
  const buttons = { c: "cpu", w: "wall", m: "managed", a: "app", l: "by-line", i: "inverted" };
  addEventListener("keydown", event => {
    const isPlain = event.target !== $("search") && !event.ctrlKey && !event.metaKey && !event.altKey;
    if (event.key === "Escape") {
      $("search").blur();
      $("reset").click();
    } else if ((isPlain && event.key === "/") || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      $("search").select();
    } else if (isPlain && buttons[event.key]) {
      $(buttons[event.key]).click();
    }
  });
  addEventListener("resize", () => update());
}

function showFacts() {
  // The folders of a command line would crowd out the program's name.
  const title = data.title.replace(/(^|\s)[\w./][^\s:=]*\/(?=\S)/g, "$1") || "Flame graph";
  $("title").textContent = document.title = title;
  $("title").title = data.title;
  const start = new Date(data.startMs).toLocaleString([], { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
  $("facts").textContent = [start, formatTime(data.durationUs),
    data.intervalUs && `sampled every ${formatTime(data.intervalUs)}`,
    data.lostEvents && `${data.lostEvents} events lost`].filter(Boolean).join(" \u00b7 ");
  $("sources").textContent = data.sources.replaceAll("\n", "; ");
  $("sources").title = data.sources;
  $("notices").textContent = [data.notices, data.showsLines && data.lineAdvice].filter(Boolean).join("\n");
  $("causes").hidden = !data.causes;
  $("causes-title").textContent = `Causes: ${data.causes.match(/^\S+( host)?/gm)?.join(", ")}`;
  $("causes-text").textContent = data.causes;
  $("from").textContent = clockTime(0);
  $("until").textContent = clockTime(data.durationUs);
  if (!hasCpu) Object.assign($("cpu"), { disabled: true, title: data.knowsScheduler
    ? "No thread ran" : "The runtime's own sampler cannot tell running from waiting" });
  if (!hasWall) Object.assign($("wall"), { disabled: true, title: "This trace has no waits" });
  if (!hasApp) Object.assign($("app"), { disabled: true, title: "No frame is the application's; see --app" });
  if (!hasLines) Object.assign($("by-line"), { disabled: true, title: data.lineAdvice });
}

showFacts();
drawTracks();
listenToCalls();
listenToStrip();
listenToControls();
update();
