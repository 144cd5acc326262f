// Numbers as words, and words as elements. Names reach the page only through textContent.
// Times are microseconds, and other amounts are in the unit of their mode.

const $ = id => document.getElementById(id);
const COPIED_MS = 1200;

const roughly = number => Number(number.toPrecision(3));
const percent = (part, whole = 1) => `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
const capitalised = word => word[0].toUpperCase() + word.slice(1);
const joined = parts => parts.filter(Boolean).join(" \u00b7 ");
const placeOf = (file, line) => `${file.split(/[/\\]/).at(-1)}:${line}`;

function formatTime(us) {
  const units = [[3600e6, "h"], [60e6, "min"], [1e6, "s"], [1e3, "ms"], [1, "\u00b5s"]];
  const [scale, name] = units.find(([least]) => us >= least) ?? units.at(-1);
  return `${roughly(us / scale)} ${name}`;
}

function formatSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${roughly(bytes / 1024 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

const formatCount = count => String(count >= 100 ? Math.round(count) : roughly(count));
// In the order of `enum unit`.
const UNIT_FORMATS = [formatTime, formatSize, formatCount];

function element(tag, className, ...contents) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...contents);
  return made;
}

const tableRow = (tag, cells) => element("tr", "", ...cells.map(cell => element(tag, "", cell)));

// Fills one of the tables that fold away, or hides it if it has no rows.
function fillFold(id, headings, rows, title) {
  $(id).hidden = !rows.length;
  $(id).querySelector("table").replaceChildren(tableRow("th", headings), ...rows.map(row => tableRow("td", row)));
  if (title) $(id).querySelector("summary").textContent = title;
}

// navigator.clipboard is missing from a page that came over plain HTTP.
function copyText(text, button) {
  addEventListener("copy", event => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, { once: true });
  const label = button.dataset.label ??= button.textContent;
  button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
  setTimeout(() => button.textContent = label, COPIED_MS);
}

// A drag that selects text ends with a click, which is not meant as one.
const isSelecting = area => !getSelection().isCollapsed && area.contains(getSelection().anchorNode);

