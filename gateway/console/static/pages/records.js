// The user's records, and who set each field.

import { ApiError, call } from "../lib/api.js";
import { action, badge, clock, empty, fill, h, heading, path, problem, table, when } from "../lib/dom.js";
import { address, choices, destructive, go, growing, link, refresh } from "../lib/parts.js";
import { actorName } from "../lib/wording.js";
import { dateField, filterForm, requestOf, sortOf } from "./record_filters.js";
import { editRecord, labelOf } from "./record_form.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Session, Visit } from "../lib/parts.js" */
/** @import { ModuleFieldReply, ModuleReply, PastValueReply, RecordListPage, RecordReply } from "../lib/types" */
/** @import { Values } from "./record_form.js" */

const COLUMNS = 4;
const DELETED = "_deleted";

/** @param {unknown} value */
const text = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : [value ?? []].flat().join(", "));
/** @type {(module: ModuleReply, values: Values) => string} */
const titleOf = (module, values) => text(values[Object.keys(module.fields)[0]]) || "Untitled";

/**
 * As `text`, with dates and moments as all others are shown.
 * @param {ModuleFieldReply} spec
 * @param {unknown} value
 * @returns {Child}
 */
function shown(spec, value, isAllDay = false) {
  if (Array.isArray(value))
    return value.length ? value.map((each, place) => [place > 0 && ", ", shown(spec, each)]) : "";
  if (!(spec.kind.startsWith("date") && typeof value === "string") || Number.isNaN(Date.parse(value)))
    return text(value);
  if (spec.kind === "date-time" && !isAllDay) return when(value);
  const day = new Date(value.slice(0, 10)).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" });
  return h("time", { datetime: value }, day);
}

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { parts: [name, id], query, session, signal }) {
  const { modules } = await call("modules", {}, signal);
  const module = modules.find((each) => each.name === (name || "todo")) ?? (name ? null : modules[0]);
  if (!module) return root.append(heading("Records"), empty("There is no such module among those that you may see."));
  if (id) return showOne(root, module, `${module.name}/${id}`, session, signal);

  /** @param {Values} values */
  const create = async (values) =>
    go(path("records", ...(await call("record_create", { module: module.name, values })).record.split("/")));
  const dated = dateField(module);
  const today = new Date().toLocaleDateString("en-CA", { timeZone: clock.zone });
  fill(
    root,
    heading(
      "Records",
      dated && h("a.button", { href: address(["records", module.name], { [`from.${dated}`]: today }) }, "From today"),
      !session.read_only &&
        action("New record", () => editRecord(`New in ${module.name}`, module, {}, create), "primary"),
    ),
    choices(modules.map((each) => [labelOf(each.name), path("records", each.name), each === module])),
    filterForm(module, query),
  );
  root.append(await list(module, query, signal));
}

/**
 * @param {ModuleReply} module
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
function list(module, query, signal) {
  const [columns, sort] = [Object.keys(module.fields).slice(0, COLUMNS), sortOf(module, query)];
  const sorted = sort.replace(/^-/, "");
  if (Object.hasOwn(module.fields, sorted) && !columns.includes(sorted)) columns.push(sorted);
  /** @type {(name: string, label: string) => Child} */
  const title = (name, label) =>
    module.fields[name]?.many
      ? label
      : h(
          "a.sorter",
          {
            href: address(["records", module.name], {
              ...Object.fromEntries(query),
              sort: sort === name ? `-${name}` : name,
            }),
          },
          label,
          name === sorted && (sort === name ? " ↑" : " ↓"),
        );
  const titles = [...columns.map((name) => title(name, labelOf(name))), title("updated", "Changed")];
  /** @param {RecordReply} record */
  const row = ({ record, values, updated }) => [
    h(".excerpt", link(titleOf(module, values), "records", ...record.split("/"))),
    ...columns
      .slice(1)
      .map(
        (key) =>
          text(values[key]) &&
          h(
            ".excerpt",
            h("span.cell-label", `${labelOf(key)} `),
            shown(module.fields[key], values[key], values.all_day === true),
          ),
      ),
    h("span.soft", h("span.cell-label", "Changed "), when(updated)),
  ];
  const nothing = [...query.keys()].some((key) => key !== "sort")
    ? "No record matches."
    : `${module.description} It is empty: add a record, or ask an agent to.`;
  /** @type {(records: RecordReply[], page: RecordListPage) => Child} */
  const draw = (records, { damaged }) => [
    damaged && problem({ message: `Damaged, and left out: ${damaged.join(", ")}` }),
    records.length ? table(titles, records.map(row)) : empty(nothing),
    records.length > 0 && h("p.soft", `Times are in ${clock.zone}.`),
  ];
  const [words, request] = [query.get("q")?.trim(), requestOf(module, query)];
  return words
    ? growing("record_search", "records", { ...request, query: words }, signal, draw)
    : growing("record_list", "records", request, signal, draw);
}

/**
 * @param {HTMLElement} root
 * @param {ModuleReply} module
 * @param {string} record
 * @param {Session} session
 * @param {AbortSignal} signal
 */
async function showOne(root, module, record, session, signal) {
  root.append(link(`← ${labelOf(module.name)}`, "records", module.name));
  const { fields, deleted } = await call("record_history", { record }, signal);
  const values = deleted
    ? Object.fromEntries(Object.entries(fields).map(([name, past]) => [name, past[0].value]))
    : (await call("record_get", { record }, signal)).values;
  const write = writer(module, record, values);
  /** @param {Values} changed */
  async function save(changed) {
    if (Object.keys(changed).length)
      await write((before) => call("record_update", { record, before, values: changed }));
    refresh();
  }
  const remove = () =>
    write((before) => call("record_delete", { record, before })).then(() => go(path("records", module.name)));
  const acts = [
    action("Edit", () => editRecord("Edit the record", module, values, save, record), "primary"),
    destructive(
      "Delete",
      "It leaves all lists and searches. Its history stays, under the filter “Deleted records”.",
      remove,
    ),
  ];
  const rows = Object.entries(module.fields).map(([name, spec]) => [
    h("b", labelOf(name)),
    h("p.text", shown(spec, values[name], values.all_day === true) || "—"),
    history(spec, fields[name] ?? []),
  ]);
  // The history has deletions as a field that no module declares.
  const deletions = (fields[DELETED] ?? []).filter((each, place, all) => each.value || place < all.length - 1);
  root.append(
    heading(
      [titleOf(module, values).slice(0, 120), deleted && [" ", badge("denied", "deleted")]],
      !(deleted || session.read_only) && acts,
    ),
    table(["Field", "Value", "History"], rows),
  );
  if (deletions.length)
    root.append(
      h(
        ".card",
        h(
          "ol.trail",
          deletions.map((each) => change(each.value ? "Deleted" : "Restored", each)),
        ),
      ),
    );
}

/**
 * It writes only over values that the user has seen: those of the page, or those that a refusal has shown since.
 * @param {ModuleReply} module
 * @param {string} record
 * @param {Values} before
 * @returns {(send: (before: Values) => Promise<unknown>) => Promise<unknown>}
 */
function writer(module, record, before) {
  return (send) =>
    send(before).catch(async (error) => {
      if (!(error instanceof ApiError && error.code === "conflict")) throw error;
      const { values: now } = await call("record_get", { record });
      const changed = Object.keys(module.fields).filter((name) => text(now[name]) !== text(before[name]));
      const news = changed.map(
        (name) => `${labelOf(name)} is now ${text(now[name]) ? `“${text(now[name])}”` : "empty"}.`,
      );
      before = now;
      throw new Error(
        `Nothing was changed, since this record was edited in the meantime. ${news.join(" ")} Repeat this to go ahead.`,
      );
    });
}

/**
 * @param {ModuleFieldReply} spec
 * @param {PastValueReply[]} changes
 */
function history(spec, changes) {
  if (!changes.length) return h("span.soft", "Never set");
  const summary = h(
    "summary.soft",
    `${actorName(changes[0].by)}, `,
    when(changes[0].time),
    changes.length > 1 && ` · ${changes.length} changes`,
  );
  return h(
    "details",
    summary,
    h(
      "ol.trail",
      changes.map((each) => change(shown(spec, each.value) || "—", each)),
    ),
  );
}

/** @type {(value: Child, past: PastValueReply) => HTMLElement} */
const change = (value, { by, time, mission, rationale, approval, undoes, journal }) =>
  h(
    `li.${by.kind === "user" ? "by-person" : ""}`,
    h("p.text", value),
    h(
      "p.soft",
      actorName(by),
      ", ",
      when(time),
      mission && [", in ", link(mission, "missions", mission)],
      undoes.length > 0 && [" ", badge("undo")],
    ),
    rationale && h("p.text.soft", "Why: ", rationale),
    approval &&
      h(
        "p.text.soft",
        `${approval.edited ? "Edited and approved" : "Approved"} by ${actorName(approval.by)}`,
        approval.feedback && `: ${approval.feedback}`,
      ),
    journal && journal !== "read" && h("p.soft", `The reason is unknown: the mission's journal is ${journal}.`),
  );
