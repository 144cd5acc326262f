// Frames, and the labels that stand for their names where there is little room.

const KINDS = ["managed", "native", "kernel", "other"];

// Ever longer labels. For "App!Shop.Cart.Total(int32)" they are "Cart.Total", "Cart.Total(int32)",
// "Shop.Cart.Total" and so on, up to the name itself.
function labelsFor(name, kind, module) {
  const hasModule = name.startsWith(`${module || "?"}!`);
  const method = hasModule ? name.slice((module || "?").length + 1) : name;
  if (kind === "other" || method === "?") return [name];
  if (kind !== "managed") return [method.replace(/(?<=\w)\(.*$/s, ""), method, name];
  const dots = [];
  let depth = 0, end = 0;
  for (; end < method.length && (depth > 0 || method[end] !== "(" || !hasModule); end++) {
    depth += "[<".includes(method[end]) - "]>".includes(method[end]);
    if (depth === 0 && method[end] === "." && method[end - 1] !== ".") dots.push(end);
  }
  const start = (dots.at(/\.lambda#\d+$/.test(method) ? -3 : -2) ?? -1) + 1;
  const shortest = method.slice(start, end).replace(/`\d+(\[.*\])?(?=[.+])/, "") || name;
  return [shortest, method.slice(start, end), method.slice(start), method.slice(0, end), method, name];
}

// The id names the frame in a URL, so it depends on nothing but the name.
function idOf(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 131 + name.charCodeAt(i)) % 60466169;
  return hash;
}

// A frame stands for a whole method, unless FrameTable.line() made it.
function makeFrame(name, kind, module = "", isOwn = false) {
  const frame = { name, kind, module, isOwn, id: idOf(name), label: labelsFor(name, kind, module)[0],
    method: null, chain: null, place: null, path: null, line: 0, matches: false };
  return Object.assign(frame, { method: frame });
}

// Holds one frame for each name, so that frames can be compared with ===.
class FrameTable {
  methods = new Map();
  lines = new Map();

  method(name, kind, module, isOwn) {
    if (!this.methods.has(name)) {
      const frame = makeFrame(name, kind, module, isOwn);
      this.methods.set(name, frame);
      // Callers that have only an offset or "?" for a name say no more than their module does, so
      // the graph draws a chain of them as one frame.
      if (kind === "native" && module && (frame.label.startsWith(`${module}+0x`) || name.endsWith("!?")))
        frame.chain = this.method(`${module} (no symbols)`, "native");
    }
    return this.methods.get(name);
  }

  line(method, file, line) {
    const path = `${file}:${line}`, key = `${method.name}\0${path}`, place = placeOf(file, line);
    if (!this.lines.has(key))
      this.lines.set(key, { ...method, name: `${method.name} at ${place}`, id: idOf(key), place, path, line });
    return this.lines.get(key);
  }

  all() {
    return [...this.methods.values(), ...this.lines.values()];
  }

  // Lengthens labels until no two methods share one. Names differ, so this ends.
  separateLabels() {
    for (let level = 1, isShared = true; isShared; level++) {
      const counts = new Map();
      for (const { label } of this.methods.values()) counts.set(label, (counts.get(label) ?? 0) + 1);
      isShared = counts.size < this.methods.size;
      for (const frame of this.methods.values())
        if (counts.get(frame.label) > 1)
          frame.label = labelsFor(frame.name, frame.kind, frame.module)[level] ?? frame.name;
    }
    for (const frame of this.lines.values()) frame.label = `${frame.method.label}:${frame.line}`;
  }

  // Plain text matches in any letter case, since names are full of what a pattern would misread.
  // Without a query, the selected name matches, and its lines. False for a pattern that is not valid.
  markMatches(query, selected) {
    const lower = query.toLowerCase(), isPattern = /^\/.+\/$/s.test(query);
    let test = text => text.toLowerCase().includes(lower), isValid = true;
    try {
      const pattern = isPattern && new RegExp(query.slice(1, -1), "i");
      if (pattern) test = text => pattern.test(text);
    } catch {
      isValid = false;
    }
    for (const frame of this.all())
      frame.matches = query ? test(frame.name) || test(frame.label) || test(frame.method.name)
        : frame.name === selected || frame.method.name === selected;
    return isValid;
  }
}

