// What the user has chosen to see. All of it is in the URL's fragment, so a view can be sent,
// reloaded and gone back to. A URL may come from anyone, so what it says is checked.

let profile; // the one that is shown
let choice;

// What Reset goes back to.
const UNPICKED = {
  thread: "", endpoint: "", query: "", frame: "", finding: "",
  range: null, // [first bucket, bucket past the last]
  zoom: [],    // ids of frames, from the root down
};
const URL_NAMES = {
  finding: "finding", side: "side", mode: "mode", frames: "frames", byLine: "lines", inverted: "bottom-up",
  byTotal: "inclusive", byThread: "by-thread", byEndpoint: "by-endpoint", thread: "thread", endpoint: "endpoint",
  query: "search", frame: "frame",
};

function firstChoice() {
  const { data } = profile, isPlain = !subject.explanation && !subject.comparison;
  return {
    ...UNPICKED, mode: [data.mode, "cpu", "wall"].find(mode => profile.hasMode(mode)), side: "after",
    frames: subject.comparison && profile.hasApp ? "app" : "all", inverted: false, byTotal: false,
    byLine: isPlain && profile.hasLines && Boolean(data.showsLines),
    byThread: isPlain && profile.cameByThread, byEndpoint: isPlain && profile.cameByEndpoint,
  };
}

function choiceFrom(parameters) {
  const first = firstChoice(), read = { ...first };
  for (const [field, name] of Object.entries(URL_NAMES)) {
    const text = parameters.get(name);
    if (text !== null) read[field] = typeof first[field] === "boolean" ? text === "true" : text;
  }
  if (!profile.hasMode(read.mode) || subject.comparison) read.mode = first.mode;
  if (!Object.hasOwn(IS_SHOWN, read.frames)) read.frames = first.frames;
  if (read.side !== "before") read.side = first.side;
  read.byLine &&= profile.hasLines && !subject.comparison;
  const [from, until] = ["since", "until"].map(name => parseFloat(parameters.get(name)) * 1e6);
  if (from < until) read.range = profile.rangeOf(from, until);
  read.zoom = parameters.get("zoom")?.split(".").map(id => parseInt(id, 36)) ?? [];
  return read;
}

// It leaves out what is as the page opens.
function fragmentOfChoice(process, changes = {}) {
  const first = firstChoice(), view = { ...choice, ...changes };
  const parameters = new URLSearchParams(process ? { process } : {});
  for (const [field, name] of Object.entries(URL_NAMES))
    if (view[field] !== first[field]) parameters.set(name, view[field]);
  view.range?.forEach((bucket, i) => parameters.set(["since", "until"][i], unixTimeOf(profile.momentOf(bucket))));
  if (view.zoom.length) parameters.set("zoom", view.zoom.map(id => id.toString(36)).join("."));
  return `#${parameters}`;
}

let lastGesture = null;

// The steps of one gesture, such as the letters of a search, make one entry in the history.
function rememberChoice(process, gesture) {
  const fragment = fragmentOfChoice(process);
  if (fragment === (location.hash || "#")) return;
  history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", fragment);
  lastGesture = gesture;
}

