// The tables of methods and of lines beside the graph.

const FIRST_METHODS = 200, MAX_LINES = 8;

let showsAllMethods = false;

const fitsSearch = call => !choice.query || call.frame.matches;

// `name` is what a click on the row selects.
function makeRow(call, name, cells, label) {
  const row = tableRow("td", cells);
  row.append(element("td", `name ${call.frame.kind}`, ...label));
  row.setAttribute("aria-current", name === choice.frame);
  return Object.assign(row, { call, name });
}

function fillTable(body, rows) {
  const focused = body.contains(document.activeElement) && document.activeElement.name;
  const fragment = document.createDocumentFragment();
  for (const row of rows) fragment.append(row);
  body.replaceChildren(fragment);
  const stop = makeTabStop(body, rows.find(row => row.name === (focused || choice.frame)) ?? rows[0]);
  if (focused) stop?.focus({ preventScroll: true });
}

function ranked(calls, byTotal) {
  const [first, second] = byTotal ? ["total", "self"] : ["self", "total"];
  return calls.sort((a, b) => b[first] - a[first] || b[second] - a[second]);
}

function fillMethods(items, rowOf) {
  fillTable($("methods"), items.slice(0, showsAllMethods ? Infinity : FIRST_METHODS).map(rowOf));
  $("more").hidden = showsAllMethods || items.length <= FIRST_METHODS;
  $("more").textContent = `Show all ${items.length} rows`;
}

const rankingRow = (call, label) =>
  makeRow(call, shownAs(call.frame, choice.byLine).name, [shareOf(call.self), shareOf(call.total)], [label]);

function drawMethods() {
  fillMethods(ranked([...sums.methods.values()].filter(fitsSearch), choice.byTotal),
    call => rankingRow(call, call.frame.label));
}

// The lines of this method; or, if that has none, of the listed methods.
function drawLines(method) {
  const all = [...sums.lines.values()], own = all.filter(line => line.frame.method === method);
  const lines = ranked(own.length ? own : all.filter(fitsSearch), choice.byTotal || own.length > 0);
  $("lines-table").hidden = choice.byLine || !lines.length;
  $("lines-title").textContent = own.length ? `Hottest lines of ${method.label}` : "Hottest lines";
  fillTable($("lines"), lines.slice(0, MAX_LINES).map(line =>
    rankingRow(line, own.length ? line.frame.place : `${line.frame.place} ${line.frame.method.label}`)));
}

function selectRow(row) {
  const isLine = row.parentNode === $("lines"), { call, name } = row;
  const frame = name === choice.frame && !isLine ? "" : name;
  update({ frame, ...(subject.comparison && frame && sideThatHas(name)) });
  revealPicked();
  if (frame && isLine) showDetails(call);
}

function listenToTables() {
  for (const body of [$("methods"), $("lines")]) {
    body.onclick = event => isSelecting(body) || selectRow(event.target.closest("tr"));
    body.onkeydown = event => {
      const row = event.target, neighbours = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling };
      if (event.key === "Enter" || event.key === " ") selectRow(row);
      else if (!Object.hasOwn(neighbours, event.key)) return;
      else if (neighbours[event.key]) makeTabStop(body, neighbours[event.key]).focus();
      event.preventDefault();
    };
  }
  $("more").onclick = () => {
    showsAllMethods = true;
    draw();
    makeTabStop($("methods"), $("methods").rows[FIRST_METHODS]).focus();
  };
}

