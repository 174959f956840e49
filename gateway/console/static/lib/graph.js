// A workflow as a picture: layers from top to bottom, with loops going back along the right side.

import { svg } from "./dom.js";

/**
 * @typedef {{name?: string, kind?: string, uses?: string, each?: boolean, visits?: number}} Described
 * @typedef {Described & {out: Link[], above: Place[], x: number, y: number, depth: number}} Place
 * A node, or without a name, a point that a long link passes through.
 * @typedef {{from: Place, to: Place, conditional?: boolean, join: boolean, back?: boolean, way: Place[]}} Link
 * @typedef {{line: string, tip: number[]}} Route
 */

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN, LANE] = [168, 46, 196, 84, 8, 18];
/** @type {Record<string, string>} */
const MARKS = { running: "●", waiting: "◔", done: "✓", failed: "✕", canceled: "⊘" };
/** @type {(given: Partial<Place>) => Place} */
const place = (given) => ({ out: [], above: [], x: 0, y: 0, depth: 0, ...given });

/**
 * @param {NonNullable<import("./types").AgentReply["workflow"]>} drawing
 * @param {Record<string, string>} states By node name, a key of MARKS.
 */
export function drawWorkflow(drawing, states = {}) {
  /** @type {Place[]} */
  const nodes = [{ name: "start" }, ...drawing.nodes, { name: "end" }].map(place);
  /** @param {string[]} names */
  const named = (names) => names.flatMap((name) => nodes.find((node) => node.name === name) ?? []);
  /** @type {Array<{from: string[], to: string[], conditional?: boolean}>} */
  const edges = drawing.edges;
  /** @type {Link[]} */
  const links = edges.flatMap(({ from, to, conditional }) =>
    named(from).flatMap((source) =>
      named(to).map((target) => ({ from: source, to: target, conditional, join: from.length > 1, way: [] })),
    ),
  );
  for (const link of links) link.from.out.push(link);
  const layers = layered(nodes, links);
  const inner = Math.max(...layers.map((layer) => layer.length)) * COLUMN - (COLUMN - WIDTH);
  layers.forEach((layer, depth) => {
    /** @param {Place} node */
    const pull = (node) => node.above.reduce((sum, each) => sum + each.x, 0) / (node.above.length || 1);
    layer.sort((a, b) => pull(a) - pull(b));
    for (const [n, node] of layer.entries())
      Object.assign(node, { x: inner / 2 + (n - (layer.length - 1) / 2) * COLUMN, y: depth * ROW });
  });
  const loops = links.filter((link) => link.back).sort((a, b) => a.from.y - a.to.y - (b.from.y - b.to.y));
  const [width, height] = [
    inner + 2 * MARGIN + (loops.length && (loops.length + 1) * LANE),
    (layers.length - 1) * ROW + HEIGHT,
  ];
  const summary = links.map((link) => `${link.from.name} to ${link.to.name}`).join(", ");
  const progress = Object.entries(states).map(([name, state]) => `. ${name}: ${state}`);
  return svg(
    "svg.workflow",
    {
      viewBox: `${-MARGIN} ${-HEIGHT / 2} ${width} ${height}`,
      width,
      role: "img",
      "aria-label": `Workflow: ${summary}${progress.join("")}`,
    },
    links.map((link) =>
      drawLink(link, link.back ? loop(link, inner + (loops.indexOf(link) + 1.5) * LANE) : descent(link)),
    ),
    nodes.map((node) => drawNode(node, node.name && Object.hasOwn(states, node.name) ? states[node.name] : "")),
  );
}

/**
 * Marks the links that lead back. One that skips layers gets a place in each, so that it crosses no node.
 * @param {Place[]} nodes
 * @param {Link[]} links
 */
function layered(nodes, links) {
  /** @type {Place[]} */
  const order = [];
  const [open, seen] = [new Set(), new Set()];
  /** @param {Place} node */
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    open.add(node);
    for (const link of node.out.toReversed()) if (!(link.back = open.has(link.to))) visit(link.to);
    open.delete(node);
    order.unshift(Object.assign(node, { depth: 0 }));
  }
  nodes.forEach(visit);
  for (const node of order)
    for (const { to, back } of node.out) if (!back) to.depth = Math.max(to.depth, node.depth + 1);
  /** @type {Place[][]} */
  const layers = [];
  /** @param {Place} node */
  function put(node) {
    (layers[node.depth] ??= []).push(node);
    return node;
  }
  order.forEach(put);
  for (const link of links.filter((each) => !each.back)) {
    link.way = [link.from];
    for (let depth = link.from.depth + 1; depth < link.to.depth; depth++)
      link.way.push(put(place({ depth, above: link.way.slice(-1) })));
    link.to.above.push(...link.way.slice(-1));
    link.way.push(link.to);
  }
  return layers;
}

/** @param {Place} node */
const half = (node) => (node.name && !node.kind ? 13 : HEIGHT / 2);

/** @param {Link} link */
function descent({ way, to }) {
  const curves = way.slice(1).map((below, n) => {
    const [above, bottom] = [way[n], below.y - half(below) - (below === to ? 6 : 0)];
    const top = above.y + half(above);
    return `${n ? "L" : "M"}${above.x} ${top}C${above.x} ${(top + bottom) / 2} ${below.x} ${(top + bottom) / 2} ${below.x} ${bottom}`;
  });
  return { line: curves.join(""), tip: [to.x, to.y - half(to)] };
}

/**
 * It runs in the gaps between layers, where no node is.
 * @param {Link} link
 * @param {number} lane
 */
function loop({ from, to }, lane) {
  const [out, back, low, high] = [
    from.x + WIDTH / 3,
    to.x + WIDTH / 3,
    from.y + HEIGHT / 2 + 12,
    to.y - HEIGHT / 2 - 16,
  ];
  const line = `M${out} ${low - 12}v6q0 6 6 6H${lane - 8}q8 0 8 -8V${high + 8}q0 -8 -8 -8H${back + 6}q-6 0 -6 6v4`;
  return { line, tip: [back, to.y - HEIGHT / 2] };
}

/**
 * @param {Link} link
 * @param {Route} route
 */
function drawLink({ conditional, join, back }, { line, tip }) {
  const kinds = [conditional && "conditional", join && "join", back && "loop"].filter(Boolean);
  return svg(
    ["g.link", ...kinds].join("."),
    svg("title", kinds.join(", ")),
    svg("path", { d: line }),
    svg("path.tip", { d: `M${tip}l-4.5 -7h9z` }),
  );
}

/**
 * @param {Place} node
 * @param {string} state
 */
function drawNode(node, state) {
  const width = node.kind ? WIDTH : 64;
  const about = [
    [node.kind, node.uses].filter(Boolean).join(" "),
    node.each && "for each",
    node.visits && `≤ ${node.visits} visits`,
  ]
    .filter(Boolean)
    .join(" · ");
  /** @type {(text: string, most: number) => string} */
  const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  return svg(
    `g.node.${node.kind ? state : "terminal"}`,
    { transform: `translate(${node.x} ${node.y})` },
    svg("title", [node.name, about, state].filter(Boolean).join(", ")),
    svg("rect", { x: -width / 2, y: -half(node), width, height: 2 * half(node), rx: node.kind ? 9 : 13 }),
    svg("text", { y: node.kind ? -3 : 4 }, state && `${MARKS[state]} `, clipped(node.name ?? "", 17)),
    node.kind && svg("text.about", { y: 14 }, clipped(about, 26)),
  );
}
