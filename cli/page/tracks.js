// The tracks of the timeline: what the process's metrics did, each drawn against its own peak.

const rateOf = (field, scale = 1) => at =>
  at[field] === null ? null : at[field] / scale / (at.until_time - at.from_time);
const levelOf = field => at => at[field];
const formatShare = share => `${(100 * share).toFixed(0)}% of the time`;

// A track is drawn if it reaches `least`, which is also its lowest scale, so that little looks little.
// The page of an incident always has those that are `usual`: there it is news that they are calm.
const TRACKS = [
  { name: "GC pauses", read: rateOf("gc_pause_ns", 1e9), format: formatShare, least: 0.01, color: "kernel",
    usual: true },
  { name: "Memory", read: levelOf("resident_bytes"), format: formatSize, least: 1 << 28, color: "waiting",
    usual: true },
  { name: "Heap", read: levelOf("heap_bytes"), format: formatSize, least: 16 << 20, color: "waiting" },
  { name: "Throttled", read: rateOf("throttled_ns", 1e9), format: rate => `${rate.toFixed(2)} s a second`,
    least: 0.01, color: "kernel", usual: true },
  { name: "Requests", read: rateOf("requests"), format: rate => `${formatCount(rate)} a second`, least: 1,
    color: "native", usual: true },
  { name: "In flight", read: levelOf("requests_in_flight"), format: formatCount, least: 4, color: "native" },
  { name: "Queued work", read: levelOf("queued_work"), format: formatCount, least: 10, color: "native" },
];
const CPU_TRACK = { name: "CPU", format: cpus => `${cpus.toFixed(2)} CPUs`, least: 1, color: "managed" };
const MAX_CPU_SPANS = 240, MIN_SAMPLES_IN_SPAN = 25;

let tracks = []; // each with its `spans` of {from, until, value}

const fractionOf = moment => (moment - profile.data.startUs) / Math.max(profile.data.durationUs, 1);

// Buckets are taken together until each span has enough samples to be more than noise.
function cpuSpans() {
  const { bucketCount, data } = profile;
  const size = Math.ceil(Math.max(bucketCount / MAX_CPU_SPANS, MIN_SAMPLES_IN_SPAN * data.intervalUs / data.bucketUs));
  const amounts = new Float64Array(Math.ceil(bucketCount / size));
  profile.forEachCell({ mode: "cpu" }, (series, bucket, us) => amounts[Math.floor(bucket / size)] += us);
  return Array.from(amounts, (us, i) =>
    ({ from: profile.momentOf(i * size), until: profile.momentOf((i + 1) * size),
      value: us / (size * data.bucketUs) }));
}

function makeTracks() {
  const spansOf = ({ read }) => (profile.data.intervals ?? [])
    .map(at => ({ from: at.from_time * 1e6, until: at.until_time * 1e6, value: read(at) }))
    .filter(span => span.value !== null);
  tracks = TRACKS.map(track => ({ ...track, spans: spansOf(track) }));
  if (subject.explanation) tracks.unshift({ ...CPU_TRACK, spans: cpuSpans(), usual: true });
  for (const track of tracks) track.peak = Math.max(0, ...track.spans.map(span => span.value));
  tracks = tracks.filter(track => track.peak >= track.least || (track.usual && subject.explanation));
  $("tracks").replaceChildren(...tracks.map(track => {
    const reach = track.peak ? `up to ${track.format(track.peak)}` : track.spans.length ? "none" : "not known";
    track.canvas = element("canvas", "");
    return element("div", "track", element("span", "", `${track.name} `, element("span", "faint", reach)), track.canvas);
  }));
}

// Clears the canvas, and gives it a pixel for each of the screen's.
function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  return canvas.getContext("2d");
}

const colorOf = name => `hsl(${getComputedStyle(document.body).getPropertyValue(`--${name}`)})`;

function drawTracks() {
  for (const { canvas, spans, peak, least, color } of tracks) {
    const pen = penFor(canvas), xOf = moment => Math.round(fractionOf(moment) * canvas.width);
    pen.fillStyle = colorOf(color);
    for (const { from, until, value } of spans) {
      const px = value / Math.max(peak, least) * canvas.height;
      pen.fillRect(xOf(from), canvas.height - px, Math.max(xOf(until) - xOf(from), 1), px);
    }
  }
}

function describeTracks(moment) {
  return tracks.flatMap(({ name, spans, format }) => spans.filter(span => span.from <= moment && moment < span.until)
    .map(span => `${name}: ${format(span.value)}`));
}

