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

const showCount = (n) => n.toLocaleString("en");
const showShare = (share) => `${Math.floor(100 * share + 1e-6)}%`;

function showSeconds(seconds) {
  if (seconds < 1) return `${+(seconds * 1000).toPrecision(2)} ms`;
  if (seconds < 120) return `${+seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${+(seconds / 60).toFixed(1)} min`;
  if (seconds < 172800) return `${+(seconds / 3600).toFixed(1)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

// For what is known only to the second, or is a guess.
function showRoughly(seconds) {
  const unit = seconds < 120 ? 1 : seconds < 7200 ? 60 : 3600;
  return seconds < 1 ? "under 1 s" : showSeconds(Math.round(seconds / unit) * unit);
}

function showBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const kindOf = (stage) => /^(map|reduce)-/.exec(stage)?.[1] ?? "other";
const taskName = ({ stage, task }) => (kindOf(stage) === "other" && !task ? stage : `${stage}/${task}`);
