// The flame graph, and its use by pointer and by keyboard.

const ROW_PX = 20, MIN_FRAME_PX = 1.5, MIN_LABEL_PX = 26, CHARACTER_PX = 7;

let boxRows = []; // the boxes at each depth

function makeBox(call, x, px, depth) {
  const { module, label, kind, method, matches } = call.frame;
  const box = element("div", `frame ${kind}${matches ? " match" : ""}`, px < MIN_LABEL_PX ? "" : label);
  if (!label.startsWith(module) && !label.endsWith("!?") && (label.length + module.length + 3) * CHARACTER_PX < px)
    box.dataset.module = module;
  box.style.cssText =
    `left:${x}px;top:${depth * ROW_PX}px;width:${Math.max(px - 1, 1)}px;--tint:${method.id % 7 * 0.05}`;
  if (subject.comparison) paintChange(box, call);
  return Object.assign(box, { call, x, px, depth });
}

// A zoom outlives a change of range as far as its frames are still there.
function zoomedCalls() {
  const path = [sums.root];
  for (const id of choice.zoom) {
    const child = [...path.at(-1).children.values()].find(call => call.frame.id === id);
    if (!child) break;
    path.push(child);
  }
  return path;
}

function drawGraph() {
  const graph = $("graph"), width = graph.clientWidth, boxes = document.createDocumentFragment();
  const above = zoomedCalls(), top = above.pop(), hadFocus = graph.contains(document.activeElement);
  const addBox = (call, x, px, depth) => {
    const box = boxes.appendChild(makeBox(call, x, px, depth));
    (boxRows[depth] ??= []).push(box);
    return box;
  };
  boxRows = [];
  above.forEach((call, depth) => addBox(call, 0, width, depth).classList.add("above"));
  for (const pending = top.total ? [[top, 0, above.length]] : []; pending.length;) {
    const [call, left, depth] = pending.pop();
    const box = addBox(call, left, call.total / top.total * width, depth);
    let x = left;
    for (const child of [...call.children.values()].sort((a, b) => b.total - a.total)) {
      const px = child.total / top.total * width;
      if (px >= MIN_FRAME_PX) pending.push([child, x, depth + 1]);
      else if (child.matched) box.classList.add("holds-match");
      x += px;
    }
  }
  for (const row of boxRows) row.sort((a, b) => a.x - b.x);
  graph.replaceChildren(boxRows.length ? boxes : element("p", "", "No samples here."));
  graph.style.height = `${Math.max(boxRows.length, 1) * ROW_PX}px`;
  const topBox = makeTabStop(graph, boxRows[above.length]?.[0]);
  if (hadFocus) topBox?.focus({ preventScroll: true });
}

// The stacks of a web service are deep, so what was picked is often far down.
function revealPicked() {
  const widest = boxRows.flat().filter(box => box.call.frame.matches && !box.matches(".above"))
    .reduce((best, box) => best?.px >= box.px ? best : box, null);
  const box = widest ?? boxRows[zoomedCalls().length - 1]?.[0], scroller = $("scroller");
  if (!box) return;
  makeTabStop($("graph"), box);
  const y = box.depth * ROW_PX;
  if (y < scroller.scrollTop || y + 3 * ROW_PX > scroller.scrollTop + scroller.clientHeight)
    scroller.scrollTop = y - scroller.clientHeight / 2;
}

function zoomTo(call) {
  const zoom = [];
  for (; call.parent; call = call.parent) zoom.push(call.frame.id);
  update({ zoom: zoom.reverse() });
}

function boxBeside(box, key) {
  const row = boxRows[box.depth];
  switch (key) {
  case "ArrowLeft": return row[row.indexOf(box) - 1];
  case "ArrowRight": return row[row.indexOf(box) + 1];
  case "ArrowUp": return boxRows[box.depth - 1]?.find(other => other.call === box.call.parent);
  case "ArrowDown": return boxRows[box.depth + 1]?.find(other => other.call.parent === box.call);
  }
}

function listenToGraph() {
  $("graph").onclick = event => {
    const call = callAt(event);
    if (!call || isSelecting(event.target)) return;
    zoomTo(call);
    showDetails(call);
  };
  $("graph").onkeydown = event => {
    if (event.altKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") {
      zoomTo(event.target.call);
    } else if (event.key === "Backspace") {
      zoomTo(zoomedCalls().at(-2) ?? sums.root);
    } else if (event.key.startsWith("Arrow")) {
      const box = boxBeside(event.target, event.key);
      if (box) makeTabStop($("graph"), box).focus();
    } else {
      return;
    }
    event.preventDefault();
  };
}

