// Undo: the preview, then exactly what was previewed.

import { whole } from "../lib/api.js";
import { action, badge, dialog, empty, fill, h } from "../lib/dom.js";
import { changeTable } from "./decision_change.js";

const DELETED = "_deleted";
const LOOKS = { planned: "pending", undone: "ok", already_undone: "ok" };

export async function openUndo(target) {
  const body = h(".stack");
  async function load(force, apply) {
    const { actions } = await whole("undo", { ...target, force, apply });
    const tokens = actions.flatMap((each) => each.token ?? []);
    const hadFocus = body.contains(document.activeElement);
    const buttons = [
      tokens.length > 0 && action("Undo what is planned", () => load(force, tokens), "primary"),
      !force &&
        actions.some((each) => each.kept?.length) &&
        action("Preview overwriting later edits", () => load(true)),
      actions.some((each) => each.state === "running") && action("Look again", () => load(force)),
    ];
    fill(body, actions.length ? actions.map(described) : empty("It wrote nothing."), h(".row", buttons));
    if (hadFocus) body.closest("dialog").querySelector("button").focus();
  }
  await load(false);
  dialog("Undo", () => body);
}

function described({ state, record, tool, reason, inverse, changes = [], kept = [] }) {
  const fields = changes
    .filter((each) => each.field !== DELETED)
    .map((each) => [each.field, { before: each.now, after: each.to }]);
  const name = ({ field }) => (field === DELETED ? "The record" : field);
  const notes = [
    reason,
    inverse && `By the tool's inverse, as mission ${inverse}.`,
    ...changes.map((each) => each.field === DELETED && (each.to ? "Deletes the record." : "Brings the record back.")),
    ...changes.map((each) => each.overwrites && `${name(each)}: overwrites an edit by ${each.overwrites.id}.`),
    ...kept.map((each) => `${name(each)} is kept: ${each.by.id} has edited it since.`),
  ];
  const head = h(".row", badge(LOOKS[state] ?? state, state.replace("_", " ")), h("code", record ?? tool));
  return h(
    ".stack",
    head,
    notes.filter(Boolean).map((note) => h("p.text", note)),
    changeTable(fields),
  );
}
