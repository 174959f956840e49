// What models were used for, by day, agent, model and user.

import { columns, ranking } from "../lib/charts.js";
import { clock, empty, h, heading, number, table } from "../lib/dom.js";
import { address, choices, everyItem, section } from "../lib/parts.js";

const DAY_MS = 86_400_000;
const PERIODS = [7, 30, 90, 365];
const GROUPS = ["day", "agent", "model", "user"];
const MEASURES = { cost: "Cost", tokens: "Tokens", calls: "Calls" };
const COLUMNS = {
  calls: "Calls",
  input_tokens: "Input",
  cached_tokens: "Cached",
  output_tokens: "Output",
  lost_tokens: "Lost",
  cost: "Cost",
};

export async function show(root, { query, signal }) {
  const chosen = (key, among, otherwise) => among.find((each) => String(each) === query.get(key)) ?? otherwise;
  const switcher = (key, among, current, label) =>
    choices(
      among.map((each) => [
        label(each),
        address("spending", { ...Object.fromEntries(query), [key]: each }),
        each === current,
      ]),
    );
  const length = chosen("days", PERIODS, 30);
  const today = Date.parse(new Date().toLocaleDateString("sv", { timeZone: clock.zone })); // Swedish dates are ISO 8601.
  const days = Array.from({ length }, (_, n) => new Date(today - (length - 1 - n) * DAY_MS).toISOString().slice(0, 10));
  root.append(
    heading(
      "Spending",
      switcher("days", PERIODS, length, (each) => `${each} days`),
    ),
  );

  const load = async (group) => [group, await everyItem("usage", "usage", { by: [group], since: days[0] }, signal)];
  const rows = Object.fromEntries(await Promise.all(GROUPS.map(load)));
  if (!rows.day.length)
    return root.append(
      empty(`No model was called in the last ${length} days. Tokens and cost appear here as missions run.`),
    );

  const total = (key) => rows.day.reduce((sum, row) => sum + row[key], 0);
  const measure = chosen("measure", Object.keys(MEASURES), total("cost") ? "cost" : "tokens");
  const [title, by] = [(group) => `${MEASURES[measure]} by ${group}`, chosen("by", GROUPS, "agent")];
  const pairs = (group) => rows[group].map((row) => [row[group] || "none", row[measure]]);
  const daily = new Map(pairs("day"));
  const cells = (row) =>
    Object.entries(COLUMNS).map(([key, label]) =>
      h("span.amount", h("span.cell-label", `${label} `), number(row[key])),
    );
  root.append(
    h(
      ".totals",
      Object.entries(MEASURES).map(([key, label]) => h(".card", h("span.soft", label), h("b", number(total(key))))),
    ),
    h(
      "section.card.stack",
      h(
        ".row.spread",
        h("h2", title("day")),
        switcher("measure", Object.keys(MEASURES), measure, (each) => MEASURES[each]),
      ),
      columns(
        title("day"),
        days.map((day) => [day, daily.get(day) ?? 0]),
      ),
    ),
    h(
      ".tiles",
      GROUPS.slice(1).map((group) => section(title(group), ranking(pairs(group)))),
    ),
    switcher("by", GROUPS, by, (each) => `By ${each}`),
    table(
      [by[0].toUpperCase() + by.slice(1), ...Object.values(COLUMNS)],
      rows[by].map((row) => [row[by] || "none", ...cells(row)]),
    ),
    h(
      "p.soft",
      `Days are those of ${clock.zone}. A model without prices costs 0. Lost tokens are those whose real use is unknown, as after a crash.`,
    ),
  );
}
