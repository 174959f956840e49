// What models were used for, by day, agent, model and user. The period and the filters are in the address.

import { call } from "../lib/api.js";
import { columns, ranking, sum } from "../lib/charts.js";
import { clock, empty, field, form, h, heading, number, table } from "../lib/dom.js";
import { currencyNote, money } from "../lib/money.js";
import { address, choices, everyItem, filled, go, section } from "../lib/parts.js";
import { downloads } from "../lib/report_files.js";

/** @typedef {import("../lib/types").UsageReply} Usage */
/** @typedef {"day" | "agent" | "model" | "user"} Group */
/** @typedef {"cost" | "tokens" | "calls"} Measure */

const DAY_MS = 86_400_000;
/** No journal is older. */
const FIRST_DAY = "2020-01-01";
/** A longer period is drawn by month. */
const MOST_DAYS_DRAWN = 120;
const MOST_ROWS_SHOWN = 400;
const PERIODS = [7, 30, 90, 365];
const FILTERS = /** @type {const} */ (["agent", "model", "user"]);
const GROUPS = /** @type {const} */ (["day", ...FILTERS]);
const MEASURES = /** @type {const} */ (["cost", "tokens", "calls"]);
const COUNTS = /** @type {const} */ ([
  ["calls", "Calls"],
  ["input_tokens", "Input"],
  ["cached_tokens", "Cached"],
  ["output_tokens", "Output"],
  ["lost_tokens", "Lost"],
]);
/** @param {string} word */
const capital = (word) => word[0].toUpperCase() + word.slice(1);
/** @param {number} ms */
const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);

/**
 * @param {HTMLElement} root
 * @param {import("../lib/parts.js").Visit} visit
 */
export async function show(root, { query, session, signal }) {
  /** @type {(changes: Record<string, unknown>) => string} */
  const at = (changes) => address("spending", filled({ ...Object.fromEntries(query), ...changes }));
  /** @type {<T>(key: string, among: readonly T[], otherwise: T) => T} */
  const chosen = (key, among, otherwise) => among.find((each) => String(each) === query.get(key)) ?? otherwise;
  const length = chosen("days", PERIODS, 30);
  const today = new Date().toLocaleDateString("sv", { timeZone: clock.zone }); // Swedish dates are ISO 8601.
  const through = dayIn(query, "through") ?? today;
  const since = dayIn(query, "since") ?? dayOf(Date.parse(through) - (length - 1) * DAY_MS);
  const isPreset = through === today && since === dayOf(Date.parse(today) - (length - 1) * DAY_MS);
  const names = filled(Object.fromEntries(FILTERS.map((name) => [name, query.get(name)?.trim()])));
  const [filters, isFiltered] = [{ ...names, since, through }, Object.keys(names).length > 0];
  const currency = session.currency ?? "";

  /** @type {(values: Record<string, string>) => Record<string, string>} A preset stays one, and moves with the days. */
  const typed = (values) =>
    isPreset && values.since === since && values.through === through ? { ...values, since: "", through: "" } : values;
  root.append(
    heading("Spending", report(filters, currency, signal)),
    choices(PERIODS.map((days) => [`${days} days`, at({ days, since: "", through: "" }), isPreset && days === length])),
    h(
      ".card.report-filters",
      form(
        (values) => go(at(typed(values))),
        h(
          ".fields",
          field("From", h("input", { name: "since", type: "date", value: since })),
          field("To", h("input", { name: "through", type: "date", value: through })),
          FILTERS.map((name) => field(capital(name), h("input", { name, value: names[name], autocapitalize: "off" }))),
          h(
            ".row",
            h("button.primary", "Filter"),
            isFiltered && h("a.button", { href: at({ agent: "", model: "", user: "" }) }, "Clear"),
          ),
        ),
      ),
    ),
  );

  /** @param {Group[]} by */
  const load = (...by) => everyItem("usage", "usage", { ...filters, by }, signal);
  const by = chosen("by", GROUPS, "agent");
  const [day, agent, model, user, split] = await Promise.all([
    ...GROUPS.map((group) => load(group)),
    by === "day" ? [] : load("day", by),
  ]);
  const rows = { day, agent, model, user };
  if (!day.length) {
    const nothing = isFiltered ? "No spending matches these filters" : "No model was called";
    return root.append(empty(`${nothing} from ${since} to ${through}.`));
  }

  /** @param {Measure} key */
  const total = (key) => sum(day.map((row) => row[key]));
  /** @type {(key: Measure) => (value: number) => string} */
  const format = (key) => (key === "cost" ? money : number);
  const measure = chosen("measure", MEASURES, total("cost") ? "cost" : "tokens");
  /** @type {(row: Usage, group: Group) => Node | string} A link that narrows the report to this row. */
  const label = (row, group) => {
    const narrowed = group === "day" ? { since: row.day, through: row.day } : { [group]: row[group] };
    return row[group]
      ? h("a", { href: at({ ...narrowed, by: group === by ? nextTo(group) : by }) }, row[group])
      : "none";
  };
  const last = [[through, today].sort()[0], day.at(-1)?.day ?? ""].sort()[1];
  const { unit, labels, series } = overTime(by === "day" ? day : split, by, measure, since, last);
  const title = `${capital(measure)} by ${unit}`;
  const listed = by === "day" ? day.toReversed() : rows[by].toSorted((a, b) => b[measure] - a[measure]);
  /** @type {(name: string, text: string) => HTMLElement} */
  const cell = (name, text) => h("span.amount", h("span.cell-label", `${name} `), text);
  root.append(
    h(
      ".totals",
      MEASURES.map((key) => h(".card", h("span.soft", capital(key)), h("b", format(key)(total(key))))),
    ),
    h(
      ".row.spread",
      choices(GROUPS.map((each) => [`By ${each}`, at({ by: each }), each === by])),
      choices(MEASURES.map((each) => [capital(each), at({ measure: each }), each === measure])),
    ),
    section(title, columns(title, labels, series, format(measure))),
    h(
      ".stack.spending-table",
      table(
        [capital(by), ...COUNTS.map(([, name]) => name), "Cost"],
        listed
          .slice(0, MOST_ROWS_SHOWN)
          .map((row) => [
            label(row, by),
            ...COUNTS.map(([key, name]) => cell(name, number(row[key]))),
            cell("Cost", money(row.cost)),
          ]),
      ),
      listed.length > MOST_ROWS_SHOWN &&
        h("p.soft", `These are ${MOST_ROWS_SHOWN} of ${number(listed.length)} rows. A download has all.`),
    ),
    h(
      ".tiles",
      FILTERS.map((group) =>
        section(
          `${capital(measure)} by ${group}`,
          ranking(
            rows[group].map((row) => ({ label: label(row, group), value: row[measure] })),
            format(measure),
          ),
        ),
      ),
    ),
    h(
      "p.soft",
      `${currencyNote()} `,
      `Days are those of ${clock.zone}. A model without prices costs 0. `,
      "Lost tokens are those whose real use is unknown, as after a crash.",
    ),
  );
}

/**
 * What to group by once the report is narrowed to one of this group.
 * @param {Group} group
 */
const nextTo = (group) => (group === "agent" ? "model" : "agent");

/** @type {(query: URLSearchParams, key: string) => string | null} */
function dayIn(query, key) {
  const text = query.get(key) ?? "";
  return /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text)) ? text : null;
}

/**
 * The columns of the chart, one for each day or month whether or not anything was spent in it.
 * @param {Usage[]} rows
 * @param {Group} by
 * @param {Measure} measure
 * @param {string} since
 * @param {string} through
 */
function overTime(rows, by, measure, since, through) {
  const first = Date.parse(since < FIRST_DAY ? FIRST_DAY : since);
  const length = (Date.parse(through) - first) / DAY_MS + 1;
  const chars = length > MOST_DAYS_DRAWN ? "2020-01".length : FIRST_DAY.length;
  const labels = [...new Set(Array.from({ length }, (_, n) => dayOf(first + n * DAY_MS).slice(0, chars)))];
  const groups = Map.groupBy(rows, (row) => (by === "day" ? "All" : row[by] || "none"));
  const series = [...groups].map(([name, some]) => {
    const values = labels.map(() => 0);
    for (const row of some) values[labels.indexOf(row.day?.slice(0, chars) ?? "")] += row[measure];
    return { name, values };
  });
  return { unit: length > MOST_DAYS_DRAWN ? "month" : "day", labels, series };
}

/**
 * The downloads, with a row for each day, user, agent and model.
 * @param {{since: string, through: string}} filters
 * @param {string} currency
 * @param {AbortSignal} signal
 */
function report(filters, currency, signal) {
  const keys = /** @type {const} */ ([
    "day",
    "user",
    "agent",
    "model",
    ...COUNTS.map(([key]) => key),
    "tokens",
    "cost",
  ]);
  const cells = Object.fromEntries(keys.map((key) => [key, /** @param {Usage} row */ (row) => row[key]]));
  const name = `spending-${filters.since}-to-${filters.through}`;
  return downloads(name, { ...cells, currency: () => currency }, async (after) => {
    const { usage, next } = await call("usage", { ...filters, after }, signal);
    return { rows: usage.map((row) => ({ ...row, currency: currency || null })), next };
  });
}
