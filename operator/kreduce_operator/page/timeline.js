// The attempts on each worker, against time.

const CHARACTER = 6.6; // pixels, near enough to tell whether a label fits
const LONGEST_NAME = 24;
const NARROW = 600;
const clamp = (share) => Math.max(0, Math.min(1, share));
const TICK_SECONDS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30,
  60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400,
];

function readAttempts(timeline) {
  return (timeline?.attempts ?? []).map(
    ([stage, task, worker, start, end, outcome, backup, detail, bytes, name, records, share]) =>
      ({ stage, task, worker, start, end, outcome, backup, detail, bytes, records, share, key: `${stage}/${task}/${name}` }),
  );
}

function extent(attempts) {
  return [
    attempts.reduce((first, { start }) => Math.min(first, start), Infinity),
    attempts.reduce((last, { end }) => Math.max(last, end), 0),
  ];
}

// A worker gets as many lanes as it has run attempts at once.
function packLanes(attempts) {
  const lanes = [];
  for (const attempt of attempts.toSorted((a, b) => a.start - b.start)) {
    const free = lanes.find((lane) => lane.at(-1).end <= attempt.start);
    if (free) free.push(attempt);
    else lanes.push([attempt]);
  }
  return lanes;
}

function describeAttempt(attempt) {
  const { outcome, detail, bytes, records, share } = attempt;
  const verb = {
    succeeded: "succeeded in", failed: "failed after",
    running: "running for", cancelled: "not needed after", suspended: "stopped by a suspension after",
  }[outcome];
  return [
    `${taskName(attempt)}${attempt.backup ? ", a backup," : ""} on ${attempt.worker}`,
    `${verb} ${showSeconds(attempt.end - attempt.start)}`,
    detail,
    bytes && `${outcome === "succeeded" ? "read" : "input:"} ${showBytes(bytes)}`,
    kindOf(attempt.stage) === "map" && records && `${showCount(records)} records done`,
    outcome !== "succeeded" && share && `${showShare(share)} of its input done`,
  ].filter(Boolean).join("\n");
}

function drawAttempt(attempt, x, y, height, isTabStop) {
  const { outcome, backup } = attempt;
  const marked = outcome === "failed" || backup;
  const left = x(attempt.start);
  const width = Math.max(x(attempt.end) - left - 1, marked ? 4 : 1);
  const look = `${kindOf(attempt.stage)} ${outcome}${backup ? " backup" : ""}`;
  const name = taskName(attempt);
  const mark = outcome === "failed" ? "✕" : backup ? "backup" : outcome === "running" && attempt.share ? showShare(attempt.share) : "";
  const labels = [`${name} ${mark}`, mark || (name === attempt.stage ? name : `${attempt.task}`)];
  const label = height >= 16 && labels.find((text) => text.length * CHARACTER + 10 < width);
  const tip = describeAttempt(attempt);
  return svg("g", { "data-key": attempt.key, ...(marked && { class: "marked" }) },
    svg("rect", {
      class: `attempt ${look}`, x: left, y, width, height, rx: 3, "data-tip": tip,
      role: "img", "aria-label": tip, tabindex: isTabStop ? 0 : -1,
    }),
    label && svg("text", { class: `inside ${outcome}`, x: left + 6, y: y + height / 2 + 4 }, label),
  );
}

function ticksOf(from, to, room) {
  const step = TICK_SECONDS.find((each) => (to - from) / each <= room / 80) ?? to - from;
  const [unit, name] = step >= 3600 ? [3600, "h"] : step >= 60 ? [60, "min"] : [1, "s"];
  const ticks = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) {
    ticks.push([n * step, `${+((n * step) / unit).toFixed(3)} ${name}`]);
  }
  return ticks;
}

// The arrow keys lead along a lane, and to the nearest attempt of the next lane.
function attemptBeside(from, key) {
  const at = (rect, axis) => +rect.getAttribute(axis) - from.getAttribute(axis);
  const [axis, sign] = { ArrowLeft: ["x", -1], ArrowRight: ["x", 1], ArrowUp: ["y", -1], ArrowDown: ["y", 1] }[key] ?? [];
  if (!axis) return null;
  const all = [...byId("timeline").querySelectorAll(".attempt")];
  if (axis === "x") {
    const lane = all.filter((rect) => !at(rect, "y")).sort((a, b) => at(a, "x") - at(b, "x"));
    return lane[lane.indexOf(from) + sign];
  }
  const distance = (rect) => 1e4 * Math.abs(at(rect, "y")) + Math.abs(at(rect, "x"));
  return all.filter((rect) => sign * at(rect, "y") > 0).sort((a, b) => distance(a) - distance(b))[0];
}

// Calls `onZoom` with the stretch that the user drags over. The chart is redrawn meanwhile.
function brush(event, onZoom) {
  const chart = event.target.closest("svg[data-scale]");
  if (!chart) return;
  const [from, to, start, room] = JSON.parse(chart.dataset.scale);
  const timeAt = (pixel) => from + (to - from) * clamp((pixel - start) / room);
  const offset = chart.getBoundingClientRect().left;
  const anchor = event.clientX - offset;
  const band = svg("rect", { class: "brush", height: "100%" });
  const dragging = new AbortController();
  const options = { signal: dragging.signal };
  const stretch = ({ clientX }) => [anchor, clientX - offset].sort((a, b) => a - b);
  addEventListener("pointermove", (move) => {
    const [left, right] = stretch(move);
    byId("timeline").querySelector("svg")?.append(fill(band, { x: left, width: right - left }, []));
  }, options);
  addEventListener("pointerup", (up) => {
    const [left, right] = stretch(up);
    if (timeAt(right) > timeAt(left) && right - left > 5) onZoom([timeAt(left), timeAt(right)]);
  }, options);
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, () => (band.remove(), dragging.abort()), options);
  }
}

function drawTimeline({ timeline, zoom, width, reached }) {
  if (!timeline) return quiet("The operator has no timeline of this job: it keeps those of the last 50 jobs, until it restarts.");
  const attempts = readAttempts(timeline);
  if (!attempts.length) return quiet("No attempt has started.");
  const [from, until] = zoom ?? extent(attempts);
  const to = Math.max(until, from + 0.001);
  const workers = [...Map.groupBy(attempts, ({ worker }) => worker)]
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }))
    .map(([name, own]) => ({ name, lanes: packLanes(own) }));
  const laneCount = workers.reduce((sum, { lanes }) => sum + lanes.length, 0);
  const pitch = Math.max(6, Math.min(28, Math.floor(440 / laneCount)));
  const longest = workers.reduce((most, { name }) => Math.max(most, name.length), 0);
  const isNarrow = width < NARROW; // then a worker's name stands above its lanes
  const left = isNarrow ? 10 : Math.min(longest, LONGEST_NAME) * 7 + 14;
  const room = width - left - 20;
  const x = (time) => left + room * clamp((time - from) / (to - from));
  const shown = attempts.filter(({ start, end }) => end >= from && start <= to);
  const tabStop = shown.find(({ key }) => key === reached) ?? shown[0];

  const ticks = ticksOf(from, to, room);
  const chart = svg("svg", {
    role: "group", "aria-label": "Attempts on each worker, against time",
    "data-scale": JSON.stringify([from, to, left, room]),
  },
    ticks.map(([time]) => svg("line", { x1: x(time), x2: x(time), y2: "100%" })),
  );
  let y = 4;
  for (const { name, lanes } of workers) {
    const height = Math.max(lanes.length * pitch, 14);
    const label = name.length > LONGEST_NAME ? `…${name.slice(1 - LONGEST_NAME)}` : name;
    chart.append(svg("text", { class: "worker", y: isNarrow ? y + 11 : y + height / 2 + 3 }, label));
    if (isNarrow) y += 15;
    lanes.forEach((lane, n) => {
      for (const attempt of lane.filter(({ start, end }) => end >= from && start <= to)) {
        chart.append(drawAttempt(attempt, x, y + n * pitch, pitch - 2, attempt === tabStop));
      }
    });
    y += height + 5;
  }
  chart.append(...chart.querySelectorAll(".marked")); // on top, however short they are
  const suspensions = timeline.suspensions.filter((time) => time > from && time <= to + 0.1);
  chart.append(...suspensions.map((time) => svg("line", { class: "suspension", x1: x(time), x2: x(time), y2: "100%" })));
  chart.setAttribute("height", y);
  const gaps = suspensions.length ? "A dotted line marks a suspension, whose time is left out. " : "";
  const dropped = timeline.dropped ? `The ${showCount(timeline.dropped)} oldest are not kept. ` : "";
  return [
    html("div", { class: "scrolls" }, chart),
    svg("svg", { height: 16 },
      ticks.map(([time, text]) => svg("text", { x: x(time), y: 13, "text-anchor": "middle" }, text)),
    ),
    note(`${dropped}${gaps}For details, point at an attempt, or use Tab and the arrow keys. Drag to zoom.`),
  ];
}
