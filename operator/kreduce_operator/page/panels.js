// The parts of the page around the timeline.

function drawJobs({ jobs, unlisted, chosen, filter }) {
  if (filter && !jobs.length) return note(`No job matches “${filter}”.`);
  // "3/8 in round 2" becomes "3/8 maps in round 2".
  const tasks = (count, kind) => html("span", {}, count.replace(/^\S*/, `$& ${kind}`));
  const links = jobs.map(({ name, phase, reason, age, maps, reduces, current }) =>
    html("a", { href: `#${encodeURI(name)}`, "data-key": name, "aria-current": name === chosen },
      html("b", {}, name),
      html("span", { class: phase }, reason ? `${phase}: ${reason}` : phase),
      phase === "Mapping" && tasks(maps, "maps"),
      phase === "Reducing" && tasks(reduces, "reduces"),
      current?.percent && html("span", {}, `${current.percent}% of ${current.stage}`),
      age !== null && html("span", {}, `${showRoughly(age)} old`),
    ),
  );
  return [...links, unlisted && note(`${showCount(unlisted)} more are not listed: use the filter.`)];
}

function drawHeading({ name, phase, message, warnings }) {
  return [
    html("h1", {}, name),
    html("span", { class: `badge ${phase}` }, phase),
    message && html("p", {}, message),
    ...warnings.map((line) => html("p", { class: "warning" }, `Warning: ${line}`)),
  ];
}

function describeLeft({ stage, loop, secondsLeft: seconds, mayEndEarly: atMost, laterStages: later }) {
  const of = loop ? `step ${loop}` : stage;
  const time = `${seconds < 1 ? "" : atMost ? "at most " : "about "}${showRoughly(seconds)}`;
  return later ? [`Left of ${of}, before ${later} more stage${later > 1 ? "s" : ""}`, time] : ["Left", time];
}

function describeCalls({ callsPerSecond = 0, rate }) {
  return rate ? `${callsPerSecond} of ${rate}` : `${callsPerSecond}`;
}

function figuresOf(job, attempts) {
  const { timeline, workers, seconds, current } = job;
  const loop = job.steps.find(({ state, round }) => round && state === "Running");
  const failed = timeline?.failed;
  const tasks = (name, count) => [name, count !== "0/0" && count.split(" ")[0]];
  return [
    ["Round", loop && (loop.atMost ? `${loop.round} of at most ${loop.atMost}` : `${loop.round}`)],
    tasks(loop ? "Its maps" : "Maps", job.maps),
    tasks(loop ? "Its reduces" : "Reduces", job.reduces),
    [`Done of ${current?.stage}`, (current?.percent || current?.records) && `${current.percent ?? 0}%`],
    ["Records done", current?.records && showCount(current.records)],
    ["Calls a second", (current?.callsPerSecond || current?.rate) && describeCalls(current)],
    ["Time", seconds === null ? attempts.length && showSeconds(extent(attempts)[1]) : showRoughly(seconds)],
    current?.secondsLeft === undefined ? [] : describeLeft(current),
    ["Workers", workers && showCount(workers)],
    ["Failed attempts", attempts.length && showCount(failed), failed ? "failed" : ""],
    ["Backups", attempts.length && showCount(attempts.filter(({ backup }) => backup).length)],
  ].filter(([, value]) => value);
}

function drawFigures(figures) {
  return figures.map(([name, value, look = ""]) =>
    html("div", { "data-key": name }, html("dt", {}, name), html("dd", { class: look }, value)),
  );
}

// "0-4,6" is [[0, 5], [6, 1]]: each range's first task and its length.
function readRanges(text) {
  return (text ? text.split(",") : []).map((range) => {
    const [first, last = first] = range.split("-").map(Number);
    return [first, last - first + 1];
  });
}

// A task that still runs is the slowest as soon as it has taken longer than all that have ended.
function describeTimes(spread, { oldestTask = 0, oldestSeconds = 0 }) {
  const slowest = oldestSeconds > spread.slowestSeconds
    ? `${showSeconds(oldestSeconds)} so far (task ${oldestTask}, running)`
    : `${showSeconds(spread.slowestSeconds)} (task ${spread.slowestTask})`;
  return `median ${showSeconds(spread.medianSeconds)}, slowest ${slowest}`;
}

function drawStages({ stages, skew, current }) {
  if (!stages.length) return quiet("The job has not been planned.");
  return stages.map(({ name, total, completed, running, reused, why, rounds, step }) => {
    const strip = (ranges, look) =>
      readRanges(ranges).map(([x, width]) => svg("rect", { class: look, x, width, height: 1 }));
    const count = (ranges) => showCount(readRanges(ranges).reduce((sum, [, n]) => sum + n, 0));
    const spread = skew.find(({ stage }) => stage === name);
    const active = running ? `${count(running)} running · ` : "";
    const live = current?.stage === name ? current : {};
    const figures = [`${live.percent ?? 0}% done`, live.records && `${showCount(live.records)} records`];
    return html("div", { class: `stage ${kindOf(name)}${reused === total ? " reused" : ""}`, "data-key": name },
      rounds
        ? pair(`rounds 1 to ${rounds} of step ${step}`, "done")
        : pair(name, `${active}${count(completed)}/${showCount(total)}`),
      svg("svg", { viewBox: `0 0 ${total} 1`, preserveAspectRatio: "none" },
        svg("rect", { class: "idle", width: total, height: 1 }),
        strip(completed, "done"),
        strip(running, "running"),
      ),
      reused > 0 && note(`${showCount(reused)} reused from the cache`),
      why && note(`Run again: ${why}`),
      spread && note(describeTimes(spread, live)),
      running && (live.percent || live.records) && note(figures.filter(Boolean).join(", ")),
    );
  });
}

function drawRounds(loops) {
  return loops.flatMap(({ name, round, roundSeconds }) => [
    html("h2", {}, `Last rounds of step ${name}`),
    html("dl", {}, drawFigures(
      roundSeconds.map((seconds, n) => [`Round ${round + 1 - roundSeconds.length + n}`, showSeconds(seconds)]),
    )),
  ]);
}

function drawProfile(profile) {
  const parts = ["reading", "job_code", "shuffle", "writing", "other"];
  const stages = profile.map(({ stage, seconds, functions }) => {
    const total = parts.reduce((sum, part) => sum + (seconds[part] ?? 0), 0);
    const share = (part) => `${part.replace("_", " ")} ${Math.round((100 * (seconds[part] ?? 0)) / total)}%`;
    return total && html("article", {},
      html("p", {}, html("b", {}, stage), `${showSeconds(total)} in tasks: ${parts.map(share).join(", ")}`),
      functions.map(({ name, seconds }) => pair(name, showSeconds(seconds))),
    );
  });
  return profile.length ? [html("h2", {}, "Profile"), ...stages] : [];
}

function drawCounters(counters) {
  return counters.length ? counters.map(([name, value]) => pair(name, value)) : quiet("None.");
}

function drawErrors(failures) {
  if (!failures.length) return quiet("None.");
  // Attempts often fail alike, so each error stands once, under every key or input that had it.
  const alike = Map.groupBy(failures.toReversed(), (each) => `${each.reason} ${each.traceback ?? each.message}`);
  return [...alike].map(([key, attempts]) => {
    const [{ reason, message, traceback }] = attempts;
    const places = [...Map.groupBy(attempts, ({ task, input }) => `${task} ${input}`).values()];
    const drawPlace = (same) => {
      const [{ task, pod, input }] = same;
      const where = same.length > 1 ? `${same.length} attempts, the last on ${pod}` : `on ${pod}`;
      return html("p", {},
        html("span", { class: "badge failed" }, reason),
        html("b", {}, task),
        html("span", { class: "quiet" }, where, input && `, at ${input}`),
      );
    };
    const drawPrinted = ([{ task, printed }]) =>
      printed && html("pre", { "aria-label": "Last lines printed" }, html("i", {}, `${task} last printed:\n`), printed);
    return html("article", { "data-key": key },
      places.map(drawPlace),
      !traceback?.includes(message) && html("p", {}, message),
      html("div", { class: "columns" },
        traceback && html("pre", { "aria-label": "Traceback" }, traceback),
        places.map(drawPrinted),
      ),
    );
  });
}
