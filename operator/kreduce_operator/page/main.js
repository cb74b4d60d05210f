// Shows the state that lies in the page or, if there is none, keeps asking the operator.

const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 10000;

let state = JSON.parse(byId("state").textContent);
let view = {}; // what the user has chosen within a job: `zoom`, `stage`, and the attempt `reached`
let nextPoll;

function choose(choice) {
  Object.assign(view, choice);
  render();
}

function render() {
  const { jobs, unlisted, job } = state;
  redraw("jobs", { jobs, unlisted, chosen: job?.name, filter: byId("filter").value.trim() }, drawJobs);
  document.title = job ? `${job.name} · ${job.phase} · kreduce` : "kreduce";
  byId("job").hidden = !job;
  byId("nothing").hidden = !!job;
  byId("nothing").textContent = chosenName()
    ? `There is no job ${chosenName()}.`
    : "There are no jobs. Start one with kreduce submit.";
  if (!job) return;
  const { name, phase, message, warnings, stages, skew, current, timeline } = job;
  const attempts = readAttempts(timeline);
  const chart = { timeline, zoom: view.zoom, reached: view.reached, width: byId("timeline").clientWidth };
  byId("unzoom").hidden = !view.zoom;
  redraw("heading", { name, phase, message, warnings }, drawHeading);
  redraw("figures", figuresOf(job, attempts), drawFigures);
  redraw("graph", { steps: job.steps, room: byId("graph").clientWidth }, drawGraph);
  redraw("timeline", chart, drawTimeline);
  redraw("stages", { stages, skew, current }, drawStages);
  const sizes = sizesOf(job, attempts, view.stage);
  redraw("sizes", sizes, drawSizes);
  // A menu keeps the option that it shows, whatever becomes of the options' attributes.
  const menu = byId("sizes").querySelector("select");
  if (menu && menu.value !== sizes.stage) menu.value = sizes.stage;
  redraw("rounds", job.steps.filter(({ roundSeconds }) => roundSeconds), drawRounds);
  redraw("profile", job.profile, drawProfile);
  redraw("counters", job.counters, drawCounters);
  redraw("errors", job.failures, drawErrors);
  showTip();
}

const chosenName = () => new URLSearchParams(`job=${location.hash.slice(1)}`).get("job");

async function poll() {
  const [job, filter] = [chosenName(), byId("filter").value];
  const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const fresh = await fetch(`state?${new URLSearchParams({ job, filter })}`, { signal })
    .then((reply) => reply.json())
    .catch(() => null);
  if (job !== chosenName() || filter !== byId("filter").value) return; // a poll for the new choice is under way
  clearTimeout(nextPoll);
  nextPoll = setTimeout(poll, POLL_MILLISECONDS);
  byId("offline").hidden = !!fresh;
  if (!fresh) return;
  state = fresh;
  // Stay with this job when a newer one comes first in the list.
  if (!job && state.job) history.replaceState(null, "", `#${encodeURI(state.job.name)}`);
  render();
}

byId("unzoom").addEventListener("click", () => choose({ zoom: null }));
byId("sizes").addEventListener("change", ({ target }) => choose({ stage: target.value }));
byId("filter").addEventListener("input", poll);
byId("timeline").addEventListener("pointerdown", (event) => brush(event, (zoom) => choose({ zoom })));
byId("timeline").addEventListener("keydown", (event) => {
  const next = event.target.matches(".attempt") && attemptBeside(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
  choose({ reached: next.parentNode.dataset.key });
});
new ResizeObserver(() => state && requestAnimationFrame(render)).observe(byId("timeline"));
if (state) {
  render();
} else {
  document.querySelector("nav").hidden = false;
  addEventListener("hashchange", () => {
    view = {};
    poll();
  });
  poll();
}
