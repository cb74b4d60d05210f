// The job's steps as a graph: inputs on the left, and each step to the right of all that it reads.
// Columns that do not fit go on in a further band below, as words do in a further line.

const BOX = { width: 180, height: 42, gapX: 48, gapY: 14 };
const BAND_GAP = 16;

function graphOf(steps) {
  const nodes = new Map();
  const place = (id, label, kind, edges, detail = "") => {
    const column = Math.max(-1, ...edges.map(({ from }) => from.column)) + 1;
    const taken = [...nodes.values()].filter((node) => node.column === column).map((n) => n.row);
    let row = edges[0]?.from.row ?? 0;
    while (taken.includes(row)) row++;
    nodes.set(id, { label, kind, edges, detail, column, row });
    return nodes.get(id);
  };
  const edge = (source, side) => {
    if (nodes.has(source)) return { from: nodes.get(source), side };
    const [, step, tag] = /^(.*?)\[(.*)\]$/s.exec(source) ?? [];
    return { from: nodes.get(step) ?? place(source, source, "file", []), tag, side };
  };
  for (const { name, state: plain, reusedPercent, round, seconds, workers, sources = [], side = [], outputs = [] } of steps) {
    const edges = [...sources.map((each) => edge(each)), ...side.map((each) => edge(each, true))];
    const state = plain === "Done" && reusedPercent === 100 ? "Reused" : plain;
    const partly = reusedPercent && state !== "Reused" && `${reusedPercent}% reused`;
    const step = place(name, name, state, edges, [state, round && `round ${round}`, partly].filter(Boolean).join(", "));
    step.seconds = state !== "Reused" && !(round && partly) && seconds; // all three would not fit
    step.workers = workers && `${workers} worker${workers > 1 ? "s" : ""}`;
    for (const each of outputs) place(`/${each}`, `output ${each}`, "file", [{ from: step }]);
  }
  return [...nodes.values()];
}

function drawGraph({ steps, room }) {
  if (!steps.length) return quiet("The job has not been planned.");
  const nodes = graphOf(steps);
  const [pitch, bend] = [BOX.width + BOX.gapX, BOX.gapX / 2];
  const wraps = (Math.max(...nodes.map(({ column }) => column)) + 1) * pitch - BOX.gapX + 4 > room;
  const across = wraps ? Math.max(1, Math.floor((room - 4) / pitch)) : Infinity;
  const band = ({ column }) => Math.floor(column / across);
  const tops = [2];
  for (const [n, own] of [...Map.groupBy(nodes, band)].sort(([a], [b]) => a - b)) {
    const rows = Math.max(...own.map(({ row }) => row)) + 1;
    tops[n + 1] = tops[n] + rows * (BOX.height + BOX.gapY) + BAND_GAP;
  }
  const x = ({ column }) => 2 + (wraps ? bend : 0) + (column % across) * pitch;
  const y = (node) => tops[band(node)] + node.row * (BOX.height + BOX.gapY);
  const middle = (node) => y(node) + BOX.height / 2;
  const short = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const drawEdge = (to) => ({ from, tag, side }) => {
    const [left, right] = [x(from) + BOX.width, x(to)];
    // An edge that passes other columns runs in the gap below their boxes.
    const lane = to.column - from.column > 1 && y(from) + BOX.height + BOX.gapY / 2;
    const curve = (x1, y1, y2) => `C${x1 + bend} ${y1} ${x1 + bend} ${y2} ${x1 + 2 * bend} ${y2}`;
    // One that leads to a later band runs between the columns, and back in the gap above that band.
    const around = band(to) > band(from) &&
      `h${bend}V${tops[band(to)] - (BAND_GAP + BOX.gapY) / 2}H${right - bend}V${middle(to)}H${right}`;
    const d = `M${left} ${middle(from)}` + (around || (lane
      ? `${curve(left, middle(from), lane)}H${right - 2 * bend}${curve(right - 2 * bend, lane, middle(to))}`
      : curve(left, middle(from), middle(to))));
    const label = [side && "side", tag?.slice(0, 8)].filter(Boolean).join(" ");
    return svg("g", {},
      svg("path", { class: side ? "edge side" : "edge", d }),
      label && svg("text", { x: right - 4, y: middle(to) + 13, "text-anchor": "end" }, label),
    );
  };
  const drawNode = (node) =>
    svg("g", { class: `node ${node.kind}`, "data-key": node.label, role: "listitem", "aria-label": `${node.label} ${node.detail}` },
      svg("rect", { x: x(node), y: y(node), width: BOX.width, height: BOX.height, rx: 7, "data-tip": node.label }),
      svg("text", { class: "name", x: x(node) + 10, y: middle(node) + (node.detail ? -2 : 4) }, short(node.label, node.workers ? 21 - node.workers.length : 20)),
      node.workers && svg("text", { class: "workers", x: x(node) + BOX.width - 8, y: middle(node) - 2, "text-anchor": "end" }, node.workers),
      node.detail && svg("text", { x: x(node) + 10, y: middle(node) + 13 }, node.detail),
      node.seconds && svg("text", { class: "time", x: x(node) + BOX.width - 8, y: middle(node) + 13, "text-anchor": "end" }, showSeconds(node.seconds)),
    );
  const width = Math.max(...nodes.map(x)) + BOX.width + 2 + (wraps ? bend : 0);
  const height = Math.max(...nodes.map(y)) + BOX.height + BOX.gapY;
  return svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "list", "aria-label": "Steps" },
    nodes.flatMap((node) => node.edges.map(drawEdge(node))),
    nodes.map(drawNode),
  );
}
