// Bar charts of `[label, value]` pairs. Widths are percentages, so the text keeps its size on any screen.

import { h, number, svg } from "./dom.js";

const [TOP, BASE, LEADERS] = [20, 170, 8];
const percent = (share) => `${100 * share}%`;
const highest = (pairs) => pairs.reduce((most, [, value]) => Math.max(most, value), 0) || 1;

export function columns(title, pairs) {
  const [most, step] = [highest(pairs), 1 / pairs.length];
  const bars = pairs.map(([label, value], n) => {
    const height = value && Math.max(1.5, ((BASE - TOP) * value) / most);
    const place = { x: percent((n + 0.15) * step), width: percent(0.7 * step), y: BASE - height, height, rx: 2 };
    return svg("rect.bar", place, svg("title", `${label}: ${number(value)}`));
  });
  return svg(
    "svg.chart",
    { height: BASE + 22, role: "img", "aria-label": title },
    [TOP, (TOP + BASE) / 2, BASE].map((y) => svg("line", { x2: "100%", y1: y, y2: y })),
    bars,
    svg("text", { y: TOP - 6 }, number(most)),
    svg("text", { y: BASE + 18 }, pairs[0][0]),
    svg("text", { x: "100%", y: BASE + 18, "text-anchor": "end" }, pairs.at(-1)[0]),
  );
}

/** The largest few, and the rest as one. */
export function ranking(pairs) {
  const sorted = pairs.toSorted((a, b) => b[1] - a[1]);
  const rest = sorted.splice(LEADERS);
  if (rest.length) sorted.push([`${rest.length} more`, rest.reduce((sum, [, value]) => sum + value, 0)]);
  const most = highest(sorted);
  const bar = (kind, share) => svg(`rect.${kind}`, { width: percent(share), height: 8, rx: 4 });
  return sorted.map(([label, value]) =>
    h(
      "div",
      h(".row.spread", h("span", label), h("span.soft.amount", number(value))),
      svg("svg.chart", { height: 8, "aria-hidden": "true" }, bar("track", 1), bar("bar", value / most)),
    ),
  );
}
