// What `diff` found: its table, and one side's graph in colours that say how each call changed.

const { comparison } = subject;
const SIDES = ["before", "after"];
// A colour is at full strength for a share that changed by this part of itself, and by this part of all.
const FULL_CHANGE = 0.4, FULL_POINTS = 0.02;
const NOISE_STRENGTH = 0.25;

const changes = new Map(comparison?.methods.map(method => [method.method, method]));
const sides = {}; // the two profiles, which share their frames
let otherSums;    // of the side that is not drawn

const amountUnit = () => comparison.before.requests && comparison.after.requests ? "request" : "second";
const directionOf = ({ before_share, after_share }) => after_share > before_share ? "more" : "less";

// The JSON has nanoseconds where the page has microseconds.
function formatCompared(amount) {
  return amount === null ? "-" : formatAmount(profile.modes.get(choice.mode).unit ? amount : amount / 1000);
}

function openSides() {
  const table = new FrameTable();
  SIDES.forEach((side, index) => sides[side] = new Profile(index, table));
  return sides.after;
}

// With App only, what has no method of the application is left out, as it is from the table.
function summarizeSide(side) {
  const view = { ...choice, range: sides[side].rangeOf(...timesOf(comparison[side])) };
  if (!sides[side].data.knowsScheduler && view.mode === "cpu") view.mode = "wall";
  return summarize(sides[side], view, stack => view.frames !== "app" || stack.some(frame => frame.isOwn));
}

// Gives each call its twin: the same call on the other side, if that has it.
function summarizeDifference() {
  const drawn = summarizeSide(choice.side);
  otherSums = summarizeSide(SIDES.find(side => side !== choice.side));
  for (const [frame, call] of drawn.methods) call.twin = otherSums.methods.get(frame);
  drawn.root.twin = otherSums.root;
  for (const pending = [drawn.root]; pending.length;) {
    const call = pending.pop();
    for (const [frame, child] of call.children)
      if ((child.twin = call.twin.children.get(frame))) pending.push(child);
  }
  return drawn;
}

function sharesOf(call) {
  const shares = [call.total / (sums.root.total || 1), (call.twin?.total ?? 0) / (otherSums.root.total || 1)];
  const [before_share, after_share] = choice.side === "before" ? shares : shares.reverse();
  return { before_share, after_share };
}

function paintChange(box, call) {
  const shares = sharesOf(call), change = Math.abs(shares.after_share - shares.before_share);
  const strength =
    Math.min(change / Math.max(shares.after_share, shares.before_share) / FULL_CHANGE, change / FULL_POINTS, 1);
  box.classList.add("changed", directionOf(shares));
  const method = changes.get(call.frame.name), isNoise = method?.significant === false && call.self > call.total / 2;
  box.style.setProperty("--strength", percent(isNoise ? Math.min(strength, NOISE_STRENGTH) : strength));
  if (!method?.significant) return;
  box.classList.add("significant");
  if (box.textContent) box.prepend(directionOf(method) === "more" ? "\u25b2 " : "\u25bc ");
}

function describeChange(call) {
  const { before_share, after_share } = sharesOf(call), method = changes.get(call.frame.name);
  const amounts = method && SIDES.map(side => formatCompared(method[`${side}_per_${amountUnit()}`]));
  const verdict = method?.significant ? "significant" : "noise";
  return [`${percent(before_share)} before and ${percent(after_share)} after, with all that it calls`,
    method && `its own: ${amounts.join(", then ")} a ${amountUnit()}, which is ${verdict}`];
}

// A method that is new, or has gone, is in the graph of one side only.
function sideThatHas(name) {
  return { side: [choice.side, ...SIDES].find(side => changes.get(name)[`${side}_share`] > 0) ?? choice.side };
}

function changeRow(method) {
  const frame = profile.table.method(method.method, "managed"), direction = directionOf(method);
  const call = sums.methods.get(frame) ?? { ...makeCall(frame, null), twin: otherSums.methods.get(frame) };
  const row = makeRow(call, frame.name,
    [method.significant ? direction.toUpperCase() : "noise", ...SIDES.map(side => percent(method[`${side}_share`])),
      ...SIDES.map(side => formatCompared(method[`${side}_per_${amountUnit()}`]))],
    [frame.label, " ", element("span", "faint", method.line ? placeOf(method.file, method.line) : "")]);
  row.className = method.significant ? `significant ${direction}` : "noise";
  row.lastChild.className = `name ${method.significant ? direction : "other"}`;
  return row;
}

// Every significant change comes before the noise, so that none is past the first rows.
function drawChanges() {
  const listed = comparison.methods.filter(({ method }) => !choice.query || profile.table.methods.get(method)?.matches);
  fillMethods(listed.sort((a, b) => b.significant - a.significant), changeRow);
}

function sideCard(name) {
  const side = comparison[name];
  const figures =
    [`${formatCompared(side.per_second)} a second`, side.requests && `${formatCompared(side.per_request)} a request`,
    `${percent(side.outside_share)} outside the application`, `${side.samples} samples`,
    side.warm_up_ns && `${formatTime(side.warm_up_ns / 1000)} of warm-up left out`];
  return element("div", "finding side",
    element("p", "", element("b", "", capitalised(name)), element("span", "faint", formatRange(...timesOf(side)))),
    element("p", "", joined(figures)), element("p", "faint", sides[name].data.sources.split("\n")[0]));
}

function showDifference() {
  const significant = comparison.methods.filter(method => method.significant);
  const grown = significant.filter(method => directionOf(method) === "more");
  showTitle(!significant.length ? "No method's share has changed beyond the noise"
    : !grown.length ? `${significant[0].method} takes less`
      : `${methodAndPlace(grown[0])} takes more${grown.length > 1 ? `, and so do ${grown.length - 1} others` : ""}`);
  document.body.classList.add("difference");
  $("facts").textContent =
    `Before and after, by ${comparison.mode}. A method counts with the framework code that it called.`;
  $("notices").textContent = SIDES.filter(side => sides[side].data.notices)
    .map(side => `${capitalised(side)}: ${sides[side].data.notices}`).join("\n");
  $("findings").replaceChildren(...SIDES.map(sideCard));
  $("findings").hidden = $("sides").hidden = false;
  for (const id of ["timeline", "modes", "by-line", "thread-switch", "lines-table"]) $(id).hidden = true;
  $("methods-head").replaceChildren(...["Change", "Share before", "Share after", `Each ${amountUnit()} before`,
    `Each ${amountUnit()} after`, "Method"].map(heading => element("th", "", heading)));
  $("legend").replaceChildren(element("span", "more", "larger share"), element("span", "less", "smaller share"),
    "\u25b2\u25bc significant");
  const shown = (value, format) => value === null ? "-" : format(value);
  fillFold("endpoints", ["Endpoint", "Requests a second before", "After", "Latency before", "After"],
    comparison.endpoints.map(row => [`${row.endpoint}${row.before_rough || row.after_rough ? " (rough)" : ""}`,
      ...SIDES.map(side => shown(row[`${side}_rate`], formatCount)),
      ...SIDES.map(side => shown(row[`${side}_mean_latency_ns`], ns => formatTime(ns / 1000)))]));
}

