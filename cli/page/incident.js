// What `why` found: the findings, the processes, and how each started.

const HEADINGS = { cpu: "CPU", gc: "GC", host: "Busy host" };
const MAX_LISTED = 200; // findings, and processes
const MAX_LANES = 4, MIN_MARK_SHARE = 0.02;
const BEFORE_EXIT_US = 10e6;

const { findings, processes } = subject.explanation ?? { findings: [], processes: [{}] };
const graphed = [...processes.keys()].filter(profileElement);

// Replicas and restarts with the same trouble share a card and its number, as in the text of `why`.
const alikeFindings = new Map();
for (const finding of findings) {
  const key = JSON.stringify(["name", "kind", "method", "file", "line"].map(field => finding[field]));
  if (!alikeFindings.has(key)) alikeFindings.set(key, []);
  finding.number = alikeFindings.get(key)[0]?.number ?? String(alikeFindings.size);
  alikeFindings.get(key).push(finding);
}

const processName = ({ name, pid }) => `${name ?? "?"} (${pid ?? "?"})`;
const headingOf = finding => `${finding.number}. ${HEADINGS[finding.kind] ?? capitalised(finding.kind)}`;
const timesOf = ({ from_time, until_time }) => [from_time * 1e6, until_time * 1e6];
const methodAndPlace = ({ method, file, line }) =>
  `${method ?? "[unknown]"}${line ? ` at ${placeOf(file, line)}` : ""}`;

const spansDays = new Set(subject.explanation?.processes.flatMap(timesOf).map(dateOf)).size > 1;

// The head of the page names the zone, and the date if there is only one.
function briefRange(stretch) {
  const ends = timesOf(stretch).map(moment => `${spansDays ? `${dateOf(moment)} ` : ""}${clockOf(moment)}`);
  return [...new Set(ends)].join(" to ");
}

// For the URL: the pid, and when it started if another process had it too.
function processKey(index) {
  const { pid, from_time } = processes[index];
  return processes.filter(other => other.pid === pid).length > 1 ? `${pid}@${from_time}` : String(pid);
}

// The page opens with the process of the worst finding, or else with the busiest.
const firstProcess = findings.find(finding => graphed.includes(finding.process))?.process ?? graphed[0];

function selectFinding(finding) {
  const [from, until] = timesOf(finding);
  openProcess(finding.process);
  // An exit takes no time, so its range is what led to it.
  const range = from === until ? profile.rangeAround(from - BEFORE_EXIT_US, Infinity)
    : profile.rangeAround(from, until);
  const mode = [finding.mode, "wall", "cpu"].find(one => profile.hasMode(one));
  update({ ...UNPICKED, finding: finding.number, range, mode, frame: finding.method ?? "" });
  revealPicked();
}

function findingCard(alike) {
  const finding = alike.find(one => graphed.includes(one.process)) ?? alike[0];
  const where = processes.length > 1 && processName(finding);
  const card = element("div", "finding",
    element("p", "", element("b", "", headingOf(finding)),
      element("span", "faint", joined([where, briefRange(finding)]))),
    element("p", "", finding.summary ?? ""));
  if (alike.length > 1)
    card.append(element("p", "faint", `The same is found in ${alike.length - 1} more of that name.`));
  if (!graphed.includes(finding.process)) {
    card.append(element("p", "faint",
      `This page has no graph of it. ${finding.command ? `See: ${finding.command}` : ""}`));
    return card;
  }
  card.setAttribute("role", "button");
  card.tabIndex = 0;
  card.onclick = () => {
    if (isSelecting(card)) return;
    selectFinding(finding);
    $("scroller").scrollIntoView({ block: "nearest" });
  };
  card.onkeydown = event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    selectFinding(finding);
  };
  return card;
}

function processRow(process, index) {
  const button = element("button", "link", processName(process)), [top] = process.methods;
  button.onclick = () => selectProcess(index);
  return [graphed.includes(index) ? button : processName(process), briefRange(process),
    (process.cpu_ns / Math.max(process.recorded_ns, 1)).toFixed(2),
    top ? `${percent(top.share)} ${methodAndPlace(top)}` : "",
    process.exit ? `${process.exit.summary} at ${clockOf(process.exit.time * 1e6)}` : ""];
}

function selectProcess(index) {
  openProcess(index);
  update(UNPICKED);
}

function showIncident() {
  const names = [...new Set(processes.map(process => process.name ?? "?"))];
  const groups = [...alikeFindings.values()];
  const count = groups.length === 1 ? "1 finding" : `${groups.length || "no"} findings`;
  const who = processes.length === 1 ? processName(processes[0])
    : names.length === 1 ? names[0] : `${names.length} services`;
  showTitle(`${who}: ${count}`);
  const cards = groups.slice(0, MAX_LISTED).map(findingCard);
  if (!findings.length)
    cards.push(element("p", "finding calm", element("b", "", "Nothing stands out."), "Below is where the time goes."));
  if (groups.length > MAX_LISTED)
    cards.push(element("p", "faint", `why --json has ${groups.length - MAX_LISTED} more.`));
  $("findings").replaceChildren(...cards);
  $("findings").hidden = false;
  if (processes.length === 1) return;
  const limit = processes.length > MAX_LISTED ? `The ${MAX_LISTED} busiest of ` : "";
  const withGraph = graphed.length < processes.length ? `, ${graphed.length} with a graph` : "";
  fillFold("processes", ["Process", "Recorded", "CPUs", "Most CPU time", "End"],
    processes.slice(0, MAX_LISTED).map(processRow), `${limit}${processes.length} processes${withGraph}`);
  $("process").replaceChildren(...graphed.map(index => new Option(processName(processes[index]), index)));
  $("process").hidden = graphed.length < 2;
  $("process").onchange = () => selectProcess(Number($("process").value));
}

function showStartUp(steps) {
  const rows = steps.map(step => [clockOf(step.from_time * 1e6, 2),
    formatTime((step.until_time - step.from_time) * 1e6), percent(step.running_share), percent(step.compiling_share),
    step.method ? methodAndPlace(step) : "", step.call ?? ""]);
  fillFold("start-up", ["At", "Took", "Running", "Compiling", "In", "Calling"], rows);
}

// Each finding's bar goes in the first lane that has room for it.
function showMarks(shown) {
  const lanes = [];
  for (const finding of findings.filter(({ process }) => process === shown)) {
    const mark = element("div", "", headingOf(finding)), [start, end] = timesOf(finding).map(fractionOf);
    mark.span = [Math.min(start, 1 - MIN_MARK_SHARE), Math.max(end, start + MIN_MARK_SHARE)];
    placeBetween(mark, ...timesOf(finding));
    mark.style.left = `min(${mark.style.left}, 100% - 14px)`;
    mark.onclick = () => selectFinding(finding);
    const isApart = ({ span }) => span[1] <= mark.span[0] || mark.span[1] <= span[0];
    const lane = lanes.find(marks => marks.every(isApart));
    if (lane) lane.push(mark);
    else lanes.push([mark]);
  }
  $("marks").replaceChildren(...lanes.slice(0, MAX_LANES).map(marks => element("div", "lane", ...marks)));
}

function showProcessOfIncident(shown) {
  const notices = new Set([...$("notices").textContent.split("\n"), ...processes[shown].notices]);
  $("notices").textContent = [...notices].filter(Boolean).join("\n");
  $("process").value = shown;
  showStartUp(processes[shown].start_up ?? []);
  showMarks(shown);
}

function markSelectedFinding() {
  [...$("findings").children].forEach((card, index) => {
    if (card.onclick) card.setAttribute("aria-pressed", choice.finding === String(index + 1));
  });
}

