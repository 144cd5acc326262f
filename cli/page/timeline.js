// The strip of what the graph shows, the axis under it, and picking a range in them.

const MIN_BAR_PX = 2, MIN_DRAG_PX = 3, TICK_GAP_PX = 14, KEY_STEPS = 50;

let activity; // of the present choice, over the whole time

const clockDecimals = () => profile.data.bucketUs < 1e6 ? 2 : 0;
const sumOver = (amounts, first, end) => amounts.subarray(first, end).reduce((a, b) => a + b, 0);
const bucketsInBar = () => Math.ceil(profile.bucketCount * MIN_BAR_PX / Math.max($("strip").clientWidth, 1));

function drawStrip() {
  const canvas = $("strip"), pen = penFor(canvas), size = bucketsInBar(), bars = [];
  const layers = Object.values(activity), colors = Object.keys(activity).map(colorOf);
  const xOf = bucket => Math.round(fractionOf(profile.momentOf(bucket)) * canvas.width);
  for (let first = 0; first < profile.bucketCount; first += size)
    bars.push({ first, amounts: layers.map(layer => sumOver(layer, first, first + size)) });
  const peak = Math.max(1, ...bars.map(bar => bar.amounts.reduce((a, b) => a + b)));
  for (const { first, amounts } of bars) {
    // The last bar may be of a shorter time.
    const stretch =
      Math.min(size * profile.data.bucketUs / (profile.momentOf(first + size) - profile.momentOf(first)), 4);
    const left = Math.min(xOf(first), canvas.width - MIN_BAR_PX);
    let y = canvas.height;
    amounts.forEach((amount, layer) => {
      const px = amount * stretch / peak * canvas.height * 0.92;
      pen.fillStyle = colors[layer];
      pen.fillRect(left, y -= px, xOf(first + size) - left, px);
    });
  }
  $("strip-name").replaceChildren("In the graph", element("span", "faint", $(choice.mode).textContent));
}

function drawAxis() {
  const width = Math.max($("axis").clientWidth, 1), { startUs, durationUs } = profile.data;
  const roomFor = label => Math.max(...label.split("\n").map(line => line.length)) * CHARACTER_PX + 4;
  const ticks = ticksBetween(startUs, startUs + durationUs, label =>
    (roomFor(label) + TICK_GAP_PX) / width * durationUs);
  $("axis").replaceChildren(...ticks.flatMap(([moment, label]) => {
    const tick = element("span", "", label), x = fractionOf(moment) * width;
    tick.style.marginLeft = `${x}px`;
    return x + roomFor(label) <= width ? [tick] : [];
  }));
}

function placeBetween(box, from, until) {
  box.style.left = `${100 * fractionOf(from)}%`;
  box.style.width = `${100 * (fractionOf(until) - fractionOf(from))}%`;
}

function drawRange(range) {
  $("picked").hidden = $("copy-range").hidden = $("drop-range").hidden = !range;
  $("closer").hidden = !range || !isServed;
  $("range").textContent = `Times are in ${zoneName(profile.momentOf(0))}. Drag above to pick a range.`;
  if (!range) return;
  const [from, until] = range.map(bucket => profile.momentOf(bucket));
  placeBetween($("picked"), from, until);
  $("range").textContent = `${formatRange(from, until, clockDecimals())}, ${formatTime(until - from)}`;
  const query = new URLSearchParams(location.search);
  query.delete("seconds");
  query.set("since", `@${unixTimeOf(from)}`);
  query.set("until", `@${unixTimeOf(until)}`);
  $("closer").href = `?${query}${fragmentOfChoice(processInUrl(), { range: null, finding: "" })}`;
}

function drawTimeline() {
  drawTracks();
  drawStrip();
  drawAxis();
  drawRange(choice.range);
}

function describeBucket(bucket) {
  const first = bucket - bucket % bucketsInBar(), end = first + bucketsInBar();
  const from = profile.momentOf(first), us = profile.momentOf(end) - from || 1;
  const amount = Object.values(activity).reduce((sum, layer) => sum + sumOver(layer, first, end), 0);
  const rate = profile.modes.get(choice.mode).unit ? `${formatAmount(amount / us * 1e6)} a second`
    : `${(amount / us).toFixed(2)} ${{ cpu: "CPUs", awaits: "awaiting" }[choice.mode] ?? "threads"}`;
  return [formatRange(from, from, clockDecimals()), ...describeTracks(from), `In the graph: ${rate}`];
}

const pickRange = (range, gesture) => update({ range, finding: "" }, gesture);

function listenToDrags() {
  const chart = $("chart");
  let anchor = null;
  const bucketAt = event => {
    const { left, width } = $("strip").getBoundingClientRect();
    const moment = profile.data.startUs + (event.clientX - left) / width * profile.data.durationUs;
    return Math.min(profile.bucketOf(moment, Math.floor), profile.bucketCount - 1);
  };
  const rangeTo = event => Math.abs(event.clientX - anchor.clientX) < MIN_DRAG_PX ? null
    : [Math.min(bucketAt(anchor), bucketAt(event)), Math.max(bucketAt(anchor), bucketAt(event)) + 1];
  chart.onpointerdown = event => {
    if (event.button || event.target.onclick) return;
    anchor = event;
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = event => {
    showTip(event, event.clientX >= $("strip").getBoundingClientRect().left && describeBucket(bucketAt(event)));
    if (anchor) drawRange(rangeTo(event));
  };
  chart.onpointerleave = event => showTip(event, null);
  chart.onpointerup = event => {
    if (anchor) pickRange(rangeTo(event));
    anchor = null;
  };
  // A finger that goes on to scroll the page picks nothing.
  chart.onpointercancel = () => {
    anchor = null;
    drawRange(choice.range);
  };
}

// The first arrow picks the start or the end of the timeline.
function rangeAfterKey({ key, shiftKey, ctrlKey }) {
  const count = profile.bucketCount, step = ctrlKey ? 1 : Math.ceil(count / KEY_STEPS);
  const distance = { ArrowLeft: -step, ArrowRight: step, Home: -count, End: count }[key];
  if (!choice.range) return key === "ArrowRight" || key === "Home" ? [0, step] : [count - step, count];
  const [first, end] = choice.range;
  if (shiftKey) return [first, Math.max(first + 1, Math.min(end + distance, count))];
  const moved = Math.max(-first, Math.min(distance, count - end));
  return [first + moved, end + moved];
}

function listenToTimeline() {
  listenToDrags();
  $("chart").onkeydown = event => {
    if (event.altKey || event.metaKey) return;
    if (event.key === "Backspace") pickRange(null);
    else if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) pickRange(rangeAfterKey(event), "range");
    else return;
    event.preventDefault();
  };
  $("drop-range").onclick = () => {
    pickRange(null);
    $("chart").focus();
  };
  $("copy-range").onclick = () => {
    const [since, until] = choice.range.map(bucket => unixTimeOf(profile.momentOf(bucket)));
    copyText(`--since @${since} --until @${until}`, $("copy-range"));
  };
}

