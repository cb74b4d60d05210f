// What each task of one stage reads, whether it has finished, still runs or has failed.

const MOST_BARS = 200;

// Of the chosen stage, or else of the one that runs or has failed, or else of the last reduce.
function sizesOf({ stages: listed, skew, phase }, attempts, chosen) {
  const known = attempts.filter(
    (a) => kindOf(a.stage) !== "other" && (a.outcome === "succeeded" || (a.bytes && ["running", "failed"].includes(a.outcome))),
  );
  // In the order of the run: a stage that only the status knows ran before the timeline begins.
  const seen = new Set(known.map(({ stage }) => stage));
  const stages = [...skew.map(({ stage }) => stage).filter((name) => !seen.has(name)), ...seen];
  const lastReduce = phase === "Succeeded" && stages.findLast((name) => kindOf(name) === "reduce");
  const fallback = lastReduce || stages.at(-1);
  const stage = stages.includes(chosen) ? chosen : fallback;
  const tasks = new Map();
  for (const { task, bytes, outcome } of known.filter((a) => a.stage === stage)) {
    if (tasks.get(task)?.outcome !== "succeeded") tasks.set(task, { task, bytes, outcome });
  }
  const total = listed.find(({ name }) => name === stage)?.total;
  return { stages, stage, total, sizes: [...tasks.values()], spread: skew.find((s) => s.stage === stage) };
}

function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[sorted.length >> 1] + sorted[(sorted.length - 1) >> 1]) / 2;
}

const largestOf = (sizes) => sizes.reduce((a, b) => (b.bytes > a.bytes ? b : a));
const stateOf = ({ outcome }) => (outcome && outcome !== "succeeded" ? `, ${outcome}` : "");

function drawBars({ stage, total, sizes }, unit, middle) {
  const top = largestOf(sizes).bytes || 1;
  const level = (bytes) => 100 - Math.max(1, (100 * bytes) / top);
  const count = total ?? sizes.reduce((most, { task }) => Math.max(most, task + 1), 0);
  // Where a bar stands for several tasks it shows their largest, so that no outlier is hidden.
  const share = Math.ceil(count / MOST_BARS);
  const bars = [...Map.groupBy(sizes, ({ task }) => Math.floor(task / share))].map(([n, some]) => {
    const size = largestOf(some);
    return svg("rect", {
      class: size.outcome, x: n + 0.08, y: level(size.bytes), width: 0.84, height: 100,
      "data-key": n, "data-tip": `${unit} ${size.task}${stateOf(size)}: ${showBytes(size.bytes)}`,
    });
  });
  const width = Math.ceil(count / share);
  return svg("svg", { class: kindOf(stage), viewBox: `0 0 ${Math.max(width, 6)} 100`, preserveAspectRatio: "none" },
    bars,
    svg("line", { x2: width, y1: level(middle), y2: level(middle) }),
  );
}

function drawSizes(data) {
  const { stages, stage, total, sizes, spread } = data;
  if (!stage) return [html("h2", {}, "Partition sizes"), quiet("No task has told its size.")];
  const unit = kindOf(stage) === "reduce" ? "Partition" : "Split";
  // The status knows of tasks that the timeline has dropped, or has never seen.
  const saved = spread ? [{ task: spread.largestTask, bytes: spread.largestBytes }] : [];
  const top = largestOf([...sizes, ...saved]);
  const middle = sizes.length ? median(sizes.map(({ bytes }) => bytes)) : spread.medianBytes;
  const partly = sizes.length && sizes.length < total;
  const option = (name) => html("option", { "data-key": name }, name);
  return [
    html("div", { class: "title" },
      html("h2", {}, `${unit} sizes`),
      html("select", { "aria-label": "Stage" }, stages.map(option)),
    ),
    sizes.length && drawBars(data, unit, middle),
    note(
      `median ${showBytes(middle)}, largest ${showBytes(top.bytes)} (task ${top.task}${stateOf(top)})` +
      (partly ? `, of the ${showCount(sizes.length)} of ${showCount(total)} that are known` : ""),
    ),
    spread?.heaviestKeys && html("div", { class: "keys", "data-key": "keys" },
      html("h3", {}, "Heaviest keys"),
      spread.heaviestKeys.map(({ key, task, bytes }) => pair(key, `${showBytes(bytes)}, task ${task}`)),
    ),
  ];
}
