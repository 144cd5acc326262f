// Starts the page, and keeps it in step with the choice. Every change goes through update().

const isServed = location.protocol.startsWith("http") && /\/(flame|why)$/.test(location.pathname);
// A change of only these needs no new sums.
const LOOKS = ["zoom", "byTotal", "finding"];
// Their samples are scaled to totals over stretches that a picked range may cut through.
const SCALED_MODES = ["allocations", "exceptions"];

let shownProcess = null;

const processInUrl = () => shownProcess === firstProcess ? null : processKey(shownProcess);

function showTitle(title, whole = title) {
  $("title").textContent = document.title = title;
  $("title").title = whole;
}

function showProfile() {
  const { data } = profile;
  // The folders of a command line would crowd out the program's name.
  if (!subject.explanation)
    showTitle(data.title.replace(/(^|\s)[\w./][^\s:=]*\/(?=\S)/g, "$1") || "Flame graph", data.title);
  const facts = [formatRange(data.startUs, data.startUs + data.durationUs), formatTime(data.durationUs),
    data.intervalUs && `sampled every ${formatTime(data.intervalUs)}`,
    data.lostEvents && `${data.lostEvents} events lost`];
  $("facts").replaceChildren(joined(facts),
    Object.assign(element("div", "", data.sources.replaceAll("\n", "; ")), { id: "sources" }));
  $("notices").textContent = [data.notices, data.showsLines && data.lineAdvice].filter(Boolean).join("\n");
  $("causes").hidden = !data.causes;
  $("causes-title").textContent = `Causes: ${data.causes.match(/^\S+( host)?/gm)?.join(", ")}`;
  $("causes-text").textContent = data.causes;
  makeTracks();
}

// Carries over as much of the choice as the other process allows.
function openProcess(index) {
  if (index === shownProcess) return;
  const carried = new URLSearchParams(choice ? fragmentOfChoice().slice(1) : "");
  shownProcess = index;
  profile = comparison ? openSides() : new Profile(index);
  choice = choiceFrom(carried);
  fitControlsToProfile();
  if (comparison) showDifference();
  else showProfile();
  if (subject.explanation) showProcessOfIncident(index);
}

function describeTotal(root) {
  const { phrase, samples, byTicks } = profile.modes.get(choice.mode), total = `${formatAmount(root.total)} ${phrase}`;
  if (comparison) return `${capitalised(choice.side)}: ${total}${choice.frames === "app" ? " in the application" : ""}`;
  if (isThreadTime(choice.mode)) return root.total ? `${total}: ${describeDoing(root)}` : total;
  const cut = choice.range && SCALED_MODES.includes(choice.mode) ? ", cut from an estimate for the whole time" : "";
  const source = `${samples} sample${samples === 1 ? "" : "s"} in all`;
  return `${total}${cut}; shares from ${source}${byTicks ? ", by timer ticks, which are rough" : ""}`;
}

function addUp() {
  const isValid = profile.table.markMatches(choice.query, choice.frame);
  sums = comparison ? summarizeDifference() : summarize(profile, choice);
  activity = comparison ? null : activityOverTime(profile, choice);
  const { matched } = sums.root;
  $("summary").textContent = describeTotal(sums.root);
  $("matches").textContent = !choice.query && !choice.frame ? "" : !isValid ? "That is not a valid pattern"
    : matched ? `${choice.query ? "Matched" : "Selected"} ${shareOf(matched)} (${formatAmount(matched)})` : "No match";
}

function draw() {
  const top = zoomedCalls().at(-1), isSelected = call => call.frame.name === choice.frame;
  const selected = choice.frame && ([...sums.methods.values()].find(isSelected) ??
    [...sums.methods.values()].find(call => call.frame.method.name === choice.frame));
  showChoice();
  markSelectedFinding();
  drawGraph();
  if (comparison) {
    drawChanges();
  } else {
    drawTimeline();
    drawMethods();
    drawLines((selected || top).frame.method);
  }
  showDetails(document.activeElement.call ?? (choice.frame ? selected : top));
}

function update(changes, gesture = null) {
  Object.assign(choice, changes);
  rememberChoice(processInUrl(), gesture);
  if (!Object.keys(changes).every(field => LOOKS.includes(field))) addUp();
  draw();
}

function followUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  openProcess(graphed.find(index => processKey(index) === parameters.get("process")) ?? firstProcess);
  choice = choiceFrom(parameters);
  lastGesture = null;
  addUp();
  draw();
  revealPicked();
}

function start() {
  $("home").hidden = !isServed;
  $("home").href = /\/\d+\/\w+$/.test(location.pathname) ? "../" : "./";
  if (subject.explanation) showIncident();
  if (!graphed.length) {
    for (const part of document.querySelectorAll("#keys, #timeline, nav, #bar, main, footer")) part.hidden = true;
    return;
  }
  listenToDetails();
  listenToGraph();
  listenToTables();
  listenToTimeline();
  listenToControls();
  followUrl();
  addEventListener("popstate", followUrl);
  // The width also changes when the page gets a scroll bar.
  let width = $("bar").clientWidth;
  new ResizeObserver(() => {
    if (width !== $("bar").clientWidth) requestAnimationFrame(draw);
    width = $("bar").clientWidth;
  }).observe($("bar"));
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}

start();
