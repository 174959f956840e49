// Searching, filtering and sorting a module's records. All of it is kept in the address.

import { field, form, h, path } from "../lib/dom.js";
import { address, filled, go, select, tick } from "../lib/parts.js";
import { labelOf, YES_OR_NO } from "./record_form.js";

/** @import { ModuleFieldReply, ModuleReply } from "../lib/types" */

/** @param {ModuleFieldReply} spec */
const isDated = (spec) => spec.kind.startsWith("date") && !spec.many;

/**
 * The date that each record has, such as an appointment's start.
 * @param {ModuleReply} module
 */
export const dateField = ({ fields }) =>
  Object.keys(fields).find((name) => isDated(fields[name]) && fields[name].required);

/** @type {(module: ModuleReply, query: URLSearchParams) => string} */
export const sortOf = (module, query) => query.get("sort") || dateField(module) || "-updated";

/** @param {string} day */
function dayAfter(day) {
  const time = /^\d{4}-\d\d-\d\d$/.test(day) ? Date.parse(day) : Number.NaN;
  return Number.isNaN(time) ? day : new Date(time + 86_400_000).toISOString().slice(0, 10);
}

/**
 * The fields of `record_list` that an address asks for. Its last day counts.
 * @param {ModuleReply} module
 * @param {URLSearchParams} query
 */
export function requestOf(module, query) {
  /** @type {(prefix: string, read?: (text: string) => string) => Record<string, string>} */
  const given = (prefix, read = String) =>
    Object.fromEntries(
      [...query]
        .filter(([key, text]) => key.startsWith(prefix) && text)
        .map(([key, text]) => [key.slice(prefix.length), read(text)]),
    );
  return {
    module: module.name,
    where: given("is."),
    since: given("from."),
    until: given("to.", dayAfter),
    sort: sortOf(module, query),
    deleted: query.has("deleted"),
  };
}

/**
 * @param {ModuleReply} module
 * @param {URLSearchParams} query
 */
export function filterForm(module, query) {
  const fields = Object.entries(module.fields);
  const orders = fields
    .filter(([, spec]) => !spec.many)
    .flatMap(([name, spec]) => {
      const [up, down] = isDated(spec)
        ? ["earliest first", "latest first"]
        : spec.kind === "string"
          ? ["A to Z", "Z to A"]
          : ["ascending", "descending"];
      return [
        [name, `${labelOf(name)}, ${up}`],
        [`-${name}`, `${labelOf(name)}, ${down}`],
      ];
    });
  const sort = select(
    "sort",
    [
      ["-updated", "Last changed first"],
      ["updated", "Last changed last"],
      ["-created", "Newest first"],
      ["created", "Oldest first"],
      ...orders,
    ],
    sortOf(module, query),
  );
  sort.ariaLabel = "Order";
  const label = `Search ${module.name}`;
  const words = h("input.finder", {
    type: "search",
    name: "q",
    value: query.get("q"),
    placeholder: label,
    "aria-label": label,
  });
  const count = [...query.keys()].filter((key) => key.includes(".") || key === "deleted").length;
  const filters = h(
    "details",
    { open: count > 0 },
    h("summary", count ? `Filters (${count})` : "Filters"),
    h(
      ".fields",
      fields.map(([name, spec]) => filtersFor(name, spec, query)),
    ),
    h(
      ".row",
      tick("Deleted records", "deleted", query.has("deleted")),
      count > 0 && h("a", { href: path("records", module.name) }, "Clear"),
    ),
  );
  return form(
    (values) => go(address(["records", module.name], filled(values))),
    h(".record-filters", h(".row", words, sort, h("button", "Search")), filters),
  );
}

/**
 * @param {string} name
 * @param {ModuleFieldReply} spec
 * @param {URLSearchParams} query
 */
function filtersFor(name, spec, query) {
  /** @type {(key: string, label: string, type: string) => HTMLElement} */
  const input = (key, label, type) => field(label, h("input", { name: key, type, value: query.get(key) }));
  const [label, options] = [labelOf(name), spec.kind === "boolean" ? YES_OR_NO : spec.choices];
  if (options.length) return field(label, select(`is.${name}`, [["", "Any"], ...options], query.get(`is.${name}`)));
  if (isDated(spec))
    return [input(`from.${name}`, `${label} from`, "date"), input(`to.${name}`, `${label} to`, "date")];
  // The search covers single texts.
  return (
    (spec.many || spec.kind !== "string") && input(`is.${name}`, `${label} ${spec.many ? "include" : "is"}`, "text")
  );
}
