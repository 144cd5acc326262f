// Times of day, in the zone of the machine that wrote the page and not in the browser's.
// A moment is microseconds since 1970.

const DAY_US = 86400e6;
const TICK_STEPS_US = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600,
  2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400, 7 * 86400].map(seconds => seconds * 1e6);
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

const zoneAt = moment => subject.zones.findLast(zone => zone.from_time * 1e6 <= moment) ?? subject.zones[0];
const localOf = moment => moment + zoneAt(moment).offset * 1e6;
const isoOf = moment => new Date(localOf(moment) / 1000).toISOString();
const dateOf = moment => isoOf(moment).slice(0, 10);
const clockOf = (moment, decimals = 0) => isoOf(moment).slice(11, decimals ? 20 + decimals : 19);
const unixTimeOf = moment => String(Math.round(moment) / 1e6);

// "UTC", or "CET (UTC+01:00)".
function zoneName(moment) {
  const { name, offset } = zoneAt(moment);
  const distance = `UTC${offset < 0 ? "-" : "+"}${new Date(Math.abs(offset) * 1000).toISOString().slice(11, 16)}`;
  return name === "UTC" && !offset ? name : /^[a-z]/i.test(name ?? "") ? `${name} (${distance})` : distance;
}

function formatRange(from, until, decimals = 0) {
  const start = `${dateOf(from)} ${clockOf(from, decimals)}`;
  if (from === until) return `${start} ${zoneName(from)}`;
  const startZone = zoneAt(from) === zoneAt(until) ? "" : ` ${zoneName(from)}`;
  const endDate = dateOf(from) === dateOf(until) ? "" : `${dateOf(until)} `;
  return `${start}${startZone} to ${endDate}${clockOf(until, decimals)} ${zoneName(until)}`;
}

function tickLabel(moment, step, isDated) {
  const clock = step >= 60e6 ? clockOf(moment).slice(0, 5) : clockOf(moment, step >= 1e6 ? 0 : step >= 1e5 ? 1 : 2);
  const [, month, day] = dateOf(moment).split("-").map(Number);
  return [step < DAY_US && clock, isDated && `${day} ${MONTHS[month - 1]}`].filter(Boolean).join("\n");
}

// Round local times for an axis, as [moment, label], at least `leastStep(label)` apart.
function ticksBetween(from, until, leastStep) {
  const isDated = dateOf(from) !== dateOf(until) || until - from >= DAY_US / 4;
  const fits = step => step >= leastStep(tickLabel(from, step, isDated));
  const step = TICK_STEPS_US.find(fits) ?? Math.ceil(leastStep("30 Sep") / DAY_US) * DAY_US;
  const roundUp = moment => moment + Math.ceil(localOf(moment) / step) * step - localOf(moment);
  const ticks = [];
  for (let at = roundUp(from); at < until; at = roundUp(at + step * 0.9))
    ticks.push([at, tickLabel(at, step, isDated)]);
  return ticks;
}

