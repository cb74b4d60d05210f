// Builds the page's elements and words. Strings only ever become text nodes, never markup.

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const quiet = (text) => html("p", { class: "quiet" }, text);
const note = (text) => html("p", { class: "note" }, text);
const pair = (left, right) =>
  html("div", { class: "pair" }, html("span", {}, left), html("span", {}, right));

const drawnFrom = new Map();

// Leaves a part alone while its data is unchanged, so that selections and scrolling survive.
function redraw(id, data, draw) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(id) === key) return;
  drawnFrom.set(id, key);
  const scrolled = byId(id).querySelector(".scrolls")?.scrollTop;
  byId(id).replaceChildren(...[draw(data)].flat().filter(Boolean));
  if (scrolled) byId(id).querySelector(".scrolls")?.scrollTo(0, scrolled);
}

const showCount = (n) => n.toLocaleString("en");

function showSeconds(seconds) {
  if (seconds < 1) return `${+(seconds * 1000).toPrecision(2)} ms`;
  if (seconds < 120) return `${+seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${+(seconds / 60).toFixed(1)} min`;
  return `${+(seconds / 3600).toFixed(1)} h`;
}

function showBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const kindOf = (stage) => /^(map|reduce)-/.exec(stage)?.[1] ?? "other";
const taskName = ({ stage, task }) => (kindOf(stage) === "other" ? stage : `${stage}/${task}`);

document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const tip = byId("tip");
  tip.textContent = target.dataset?.tip ?? "";
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(clientX + 14, innerWidth - tip.offsetWidth - 24)}px`;
  tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
});
