// A profile as cli/format/page_profile.c writes it. A series is one state of one thread, and a cell
// is a series' amount in one bucket of time.

const DOINGS = ["unreadable", "External", "Managed", "blocked", "runnable", "not running", "lost"];
const RUNNING = 0, MANAGED = 2, NO_ENDPOINT = "[no endpoint]";
const JSON_ERROR_US = 1000; // of a time in seconds

const isThreadTime = mode => mode === "cpu" || mode === "wall";
const inMode = (state, mode) =>
  state.mode ? state.mode === mode : mode === "wall" || (mode === "cpu" && state.activity === RUNNING);
const profileElement = index => $(`data${index || ""}`);

function inGroupsOf(size, list, make) {
  return Array.from({ length: list.length / size }, (_, i) => make(i, ...list.slice(size * i, size * (i + 1))));
}

class Profile {
  constructor(index, table = new FrameTable()) {
    const data = this.data = JSON.parse(profileElement(index).textContent);
    this.table = table;
    this.modes = new Map(data.modes.slice(1).map(mode => [mode.name, mode]));
    this.bucketCount = Math.max(1, Math.ceil(data.durationUs / data.bucketUs));
    this.readFrames();
    this.readSeries();
    table.separateLabels();
  }

  readFrames() {
    const { data, table } = this;
    this.frames = inGroupsOf(4, data.details, (i, isOwn, line, file, module) => {
      const method = table.method(data.frames[2 * i + 1], KINDS[data.frames[2 * i]], module, isOwn);
      return line ? table.line(method, file, line) : method;
    });
    this.leaves = [null, ...["[blocked]", "[runnable]", "[off-cpu]"].map(name => table.method(name, "waiting")),
      table.method("[lost]", "other")];
    // Managed only leaves some stacks empty, such as those of the JIT compiler's thread.
    this.noStack = table.method("[no stack]", "other");
    this.notApp = table.method("[not the application]", "other");
    this.hasLines = this.frames.some(frame => frame.place);
    this.hasApp = this.frames.some(frame => frame.isOwn);

    // The page puts these markers under the root itself, when it is asked to.
    const marks = pattern => this.frames.map(frame => frame.kind === "other" && pattern.test(frame.name));
    const ofThreads = marks(/^\[thread /), ofEndpoints = marks(/^\[(endpoint |no endpoint]$)/);
    this.cameByThread = ofThreads.includes(true);
    this.cameByEndpoint = ofEndpoints.includes(true);
    this.frames = this.frames.map((frame, i) => ofThreads[i] || ofEndpoints[i] ? null : frame);
  }

  readSeries() {
    const { data, table } = this;
    this.states = inGroupsOf(3, data.states, (index, node, type, activity) => ({
      index, node, activity, mode: data.modes[data.stateModes[index]]?.name,
      doing: activity === RUNNING ? type : MANAGED + activity,
    }));
    this.threads = inGroupsOf(3, data.threads, (index, tid, name, endpoint) => ({
      name: name || (tid ? String(tid) : ""), endpoint: endpoint || NO_ENDPOINT,
      marker: name || tid ? table.method(`[thread ${name || tid}]`, "other") : null,
      endpointMarker: table.method(endpoint ? `[endpoint ${endpoint}]` : NO_ENDPOINT, "other"),
    }));
    this.series = inGroupsOf(2, data.series, (index, state, thread) =>
      ({ state: this.states[state], thread: this.threads[thread] }));

    const has = test => this.series.some(({ state }) => test(state));
    this.hasCpu = Boolean(data.knowsScheduler) && has(state => inMode(state, "cpu"));
    this.hasWall = !this.hasCpu || has(state => this.leaves[state.activity]?.kind === "waiting" && state.node);
    this.causeModes = [...this.modes.keys()].filter(mode =>
      !isThreadTime(mode) && (mode === data.mode || has(state => state.mode === mode)));
  }

  hasMode(mode) {
    return mode === "cpu" ? this.hasCpu : mode === "wall" ? this.hasWall : this.causeModes.includes(mode);
  }

  // When the bucket starts.
  momentOf(bucket) {
    return this.data.startUs + Math.min(bucket * this.data.bucketUs, this.data.durationUs);
  }

  bucketOf(moment, round = Math.round) {
    if (moment >= this.momentOf(this.bucketCount)) return this.bucketCount;
    return Math.max(0, round((moment - this.data.startUs) / this.data.bucketUs));
  }

  // The nearest range of at least one bucket, as [first, past the last].
  rangeOf(from, until) {
    const first = Math.min(this.bucketOf(from), this.bucketCount - 1);
    return [first, Math.max(this.bucketOf(until), first + 1)];
  }

  // The shortest range that holds all of that time, which may be much less than a bucket.
  rangeAround(from, until) {
    const [first, end] = [this.bucketOf(from + JSON_ERROR_US, Math.floor), this.bucketOf(until - JSON_ERROR_US, Math.ceil)];
    return this.rangeOf(this.momentOf(first), this.momentOf(end));
  }

  // The names of threads or of endpoints that have anything, in alphabetical order.
  namesOf(field) {
    const names = new Set(this.series.map(({ thread }) => thread[field]));
    return [...names].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
  }

  // This follows cli/profile/slice.c. A holder that is not known may have had any endpoint.
  takes({ state, thread }, view) {
    if (view.endpoint && state.mode === "holders" && !thread.marker) return false;
    return inMode(state, view.mode) && (!view.thread || thread.name === view.thread) &&
      (!view.endpoint || thread.endpoint === view.endpoint);
  }

  forEachCell(view, visit) {
    const { cells } = this.data, isTaken = this.series.map(series => this.takes(series, view));
    for (let i = 0; i < cells.length; i += 3)
      if (isTaken[cells[i]]) visit(cells[i], Math.min(cells[i + 1], this.bucketCount - 1), cells[i + 2]);
  }
}

