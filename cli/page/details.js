// All that is known of one call: in a tip under the pointer, and at the foot, where it can be copied.

const MAX_DETAILED_LINES = 5;

let sums; // of the present choice

const formatAmount = amount => UNIT_FORMATS[profile.modes.get(choice.mode).unit](amount);
const shareOf = amount => percent(amount, sums.root.total);

function describeDoing(call) {
  if (!isThreadTime(choice.mode)) return "";
  return call.doing.map((amount, index) => [amount, DOINGS[index]]).filter(([amount]) => amount)
    .sort((a, b) => b[0] - a[0]).map(([amount, doing]) => `${percent(amount, call.total)} ${doing}`).join(", ");
}

function describeLines(call) {
  if (call.frame.place) return [call.frame.path];
  return [...call.lines ?? []].sort((a, b) => b[1] - a[1]).slice(0, MAX_DETAILED_LINES)
    .map(([line, amount]) => `${percent(amount, call.total)} at ${line.place}`);
}

// The first line is the whole name.
function describeCall(call) {
  const self = call.self ? `, of which self ${formatAmount(call.self)} (${shareOf(call.self)})` : "";
  const figures = subject.comparison ? describeChange(call)
    : [`${formatAmount(call.total)} (${shareOf(call.total)})${self}`, describeDoing(call)];
  return [call.frame.name, ...figures, ...describeLines(call)].filter(Boolean);
}

function showDetails(call) {
  const [name, ...figures] = call ? describeCall(call) : [choice.frame, "It has nothing in this view."];
  const isRoot = call === sums.root;
  $("name").textContent = isRoot ? "" : name;
  $("figures").textContent = !isRoot ? joined(figures)
    : `Pick ${findings.length ? "a finding to see its evidence, or " : ""}a frame or a row to see its whole name here.`;
  $("copy").disabled = isRoot;
}

function showTip(event, lines) {
  const tip = $("tip");
  tip.hidden = !lines || event.pointerType === "touch";
  if (tip.hidden) return;
  tip.replaceChildren(...lines.map(line => element("div", "", line)));
  tip.style.left = tip.style.top = 0;
  const below = event.clientY + 18, above = event.clientY - tip.offsetHeight - 10;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : Math.max(above, 0)}px`;
}

const callAt = event => event.target.closest(".frame, tr")?.call;

// Of the many items in an area, Tab stops only at the one that was last in focus.
function makeTabStop(area, item) {
  const former = area.querySelector('[tabindex="0"]');
  if (former) former.tabIndex = -1;
  if (item) item.tabIndex = 0;
  return item;
}

function listenToDetails() {
  for (const area of [$("graph"), $("methods"), $("lines")]) {
    area.onpointerleave = event => showTip(event, null);
    area.onpointermove = event => showTip(event, callAt(event) && describeCall(callAt(event)));
    area.addEventListener("focusin", event => callAt(event) && showDetails(callAt(event)));
  }
  $("copy").onclick = () => copyText($("name").textContent, $("copy"));
}

