// The buttons, lists and keys that change the view.

const SHORTCUTS = { c: "cpu", w: "wall", m: "managed", a: "app", l: "by-line", i: "inverted", y: "copy" };
// These change what the graph's frames are, so they end a zoom.
const TOGGLES = { "by-line": "byLine", inverted: "inverted", "by-thread": "byThread", "by-endpoint": "byEndpoint" };
const FILTERS = { thread: ["name", "All threads"], endpoint: ["endpoint", "All endpoints"] };
const MANY_STACKS = 10000, TYPING_PAUSE_MS = 300;

const modeButtons = () => [...$("modes").children];

function allow(id, isAllowed, reason) {
  const button = $(id), title = button.dataset.title ??= button.title;
  Object.assign(button, { disabled: !isAllowed, title: isAllowed ? title : reason });
}

function fitControlsToProfile() {
  const { data } = profile;
  $("modes").replaceChildren($("cpu"), $("wall"),
    ...profile.causeModes.map(id => Object.assign(element("button", "", capitalised(id)), { id })));
  for (const button of modeButtons()) button.onclick = () => update({ mode: button.id });
  allow("cpu", profile.hasCpu,
    data.knowsScheduler ? "No thread ran" : "The runtime's own sampler cannot tell running from waiting");
  allow("wall", profile.hasWall, "This trace has no waits");
  allow("app", profile.hasApp, "No frame is the application's; see --app");
  allow("by-line", profile.hasLines, data.lineAdvice);
  for (const [id, [field, all]] of Object.entries(FILTERS)) {
    const names = profile.namesOf(field);
    $(id).replaceChildren(new Option(all, ""));
    for (const name of names) $(id).add(new Option(name, name));
    $(`${id}-switch`).hidden = names.every(name => name === NO_ENDPOINT);
  }
}

function showChoice() {
  const pressed = { "by-self": !choice.byTotal, "by-total": choice.byTotal };
  for (const { id } of modeButtons()) pressed[id] = choice.mode === id;
  for (const id of ["managed", "app"]) pressed[id] = choice.frames === id;
  for (const id of SIDES) pressed[id] = choice.side === id;
  for (const [id, field] of Object.entries(TOGGLES)) pressed[id] = choice[field];
  for (const [id, isOn] of Object.entries(pressed)) $(id)?.setAttribute("aria-pressed", isOn);
  for (const id of Object.keys(FILTERS)) {
    // A URL can name what this profile lacks, and the list must still say what is asked for.
    if (![...$(id).options].some(option => option.value === choice[id])) $(id).add(new Option(choice[id], choice[id]));
    $(id).value = choice[id];
    $(id).classList.toggle("filters", choice[id] !== "");
  }
  $("search").value = choice.query;
  $("reset").disabled = !Object.keys(UNPICKED).some(field => choice[field]?.length);
}

let typingTimer;

// Adding up a large profile after each letter would hold up the typing.
function onTyping() {
  const search = () => update({ query: choice.query }, "search");
  choice.query = $("search").value;
  clearTimeout(typingTimer);
  if (profile.states.length < MANY_STACKS) search();
  else typingTimer = setTimeout(search, TYPING_PAUSE_MS);
}

function onKey(event) {
  const isTyping = event.target.matches("input, select"), hasCommand = event.ctrlKey || event.metaKey;
  const isPlain = !isTyping && !hasCommand && !event.altKey;
  if (event.key === "Escape" && event.target === $("search")) {
    if (choice.query) update({ query: "" });
    else $("search").blur();
  } else if (event.key === "Escape" && !isTyping) {
    $("reset").click();
  } else if ((isPlain && event.key === "/") || (hasCommand && event.key === "f")) {
    event.preventDefault();
    $("search").select();
  } else if (isPlain && Object.hasOwn(SHORTCUTS, event.key) && $(SHORTCUTS[event.key]).offsetParent) {
    $(SHORTCUTS[event.key]).click();
  }
}

function listenToControls() {
  for (const id of ["managed", "app"])
    $(id).onclick = () => update({ frames: choice.frames === id ? "all" : id, zoom: [] });
  for (const [id, field] of Object.entries(TOGGLES))
    $(id).onclick = () => update({ [field]: !choice[field], zoom: [] });
  for (const id of Object.keys(FILTERS)) $(id).onchange = () => update({ [id]: $(id).value });
  for (const side of SIDES) $(side).onclick = () => update({ side });
  $("by-self").onclick = () => update({ byTotal: false });
  $("by-total").onclick = () => update({ byTotal: true });
  $("reset").onclick = () => update(UNPICKED);
  $("search").oninput = onTyping;
  $("search").onkeydown = event => event.key === "Enter" ? revealPicked() : undefined;
  addEventListener("keydown", onKey);
}

