// The user's records, and who set each field.

import { call } from "../lib/api.js";
import { action, badge, empty, h, heading, path, problem, table, when } from "../lib/dom.js";
import { choices, destructive, finder, go, growing, link, refresh } from "../lib/parts.js";
import { actorName } from "../lib/wording.js";
import { editRecord, labelOf } from "./record-form.js";

const COLUMNS = 4;

const text = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : [value ?? []].flat().join(", "));
/** As `text`, with a moment as all others are shown. */
const shown = (spec, value) =>
  spec.kind === "date-time" && !spec.many && Date.parse(value) ? when(value) : text(value);
const titleOf = (module, values) => text(values[Object.keys(module.fields)[0]]) || "Untitled";

export async function show(root, { parts: [name, id], query, session, signal }) {
  const { modules } = await call("modules", {}, signal);
  const module = modules.find((each) => each.name === (name || "todo")) ?? (name ? null : modules[0]);
  if (!module) return root.append(heading("Records"), empty("There is no such module among those that you may see."));
  if (id) return showOne(root, module, `${module.name}/${id}`, session, signal);

  const create = async (values) =>
    go(path("records", ...(await call("record_create", { module: module.name, values })).record.split("/")));
  root.append(
    heading(
      "Records",
      !session.read_only &&
        action("New record", () => editRecord(`New in ${module.name}`, module, {}, create), "primary"),
    ),
    choices(modules.map((each) => [labelOf(each.name), path("records", each.name), each === module])),
    finder(`Search ${module.name}`, query, ["records", module.name]),
  );
  const [words, others] = [query.get("q")?.trim() || undefined, Object.keys(module.fields).slice(1, COLUMNS)];
  const row = ({ record, values, updated }) => [
    h(".excerpt", link(titleOf(module, values), "records", ...record.split("/"))),
    ...others.map(
      (key) =>
        text(values[key]) &&
        h(".excerpt", h("span.cell-label", `${labelOf(key)} `), shown(module.fields[key], values[key])),
    ),
    when(updated),
  ];
  const nothing = words
    ? "No record holds all these words."
    : `${module.description} It is empty: add a record, or ask an agent to.`;
  const draw = (records, { damaged }) => [
    damaged && problem({ message: `Damaged, and left out: ${damaged.join(", ")}` }),
    records.length
      ? table([...Object.keys(module.fields).slice(0, COLUMNS).map(labelOf), "Changed"], records.map(row))
      : empty(nothing),
  ];
  root.append(
    await growing(
      words ? "record_search" : "record_list",
      "records",
      { module: module.name, query: words },
      signal,
      draw,
    ),
  );
}

async function showOne(root, module, record, session, signal) {
  root.append(link(`← ${labelOf(module.name)}`, "records", module.name));
  const [{ values }, { fields }] = await Promise.all(
    ["record_get", "record_history"].map((verb) => call(verb, { record }, signal)),
  );
  const write = writer(module, record, values);
  const save = async (changed) =>
    refresh(Object.keys(changed).length && (await write("record_update", { values: changed })));
  const remove = () => write("record_delete").then(() => go(path("records", module.name)));
  const acts = [
    action("Edit", () => editRecord("Edit the record", module, values, save), "primary"),
    destructive("Delete", "It leaves all lists and searches. Its history is kept.", remove),
  ];
  const rows = Object.keys(module.fields).map((name) => [
    h("b", labelOf(name)),
    h("p.text", shown(module.fields[name], values[name]) || "—"),
    history(fields[name] ?? []),
  ]);
  root.append(
    heading(titleOf(module, values).slice(0, 120), !session.read_only && acts),
    table(["Field", "Value", "History"], rows),
  );
}

/** It writes only over values that the user has seen: those of the page, or those that a refusal has shown since. */
function writer(module, record, before) {
  return (verb, fields = {}) =>
    call(verb, { record, before, ...fields }).catch(async (error) => {
      if (error.code !== "conflict") throw error;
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

function history(changes) {
  if (!changes.length) return h("span.soft", "Never set");
  const summary = h(
    "summary.soft",
    `${actorName(changes[0].by)}, `,
    when(changes[0].time),
    changes.length > 1 && ` · ${changes.length} changes`,
  );
  return h("details", summary, h("ol.trail", changes.map(change)));
}

const change = ({ value, by, time, mission, rationale, approval, undoes, journal }) =>
  h(
    `li.${by.kind === "user" ? "by-person" : ""}`,
    h("p.text", text(value) || "—"),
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
