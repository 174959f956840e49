// Undo: the preview, then exactly what was previewed.

import { whole } from "../lib/api.js";
import { action, badge, dialog, empty, fill, h } from "../lib/dom.js";
import { changeTable } from "./decision_change.js";

/** @import { UndoActionReply } from "../lib/types" */

const DELETED = "_deleted";
/** @type {Record<string, string>} */
const LOOKS = { planned: "pending", undone: "ok", already_undone: "ok" };

/** @param {UndoActionReply} each */
export const isUndone = (each) => each.state === "undone" || (each.state === "already_undone" && !!each.taken_back);

/**
 * @param {import("./mission_progress.js").Target} target
 * @param {() => unknown} onUndo Told whenever something may have been undone.
 */
export async function openUndo(target, onUndo) {
  const body = h(".stack");
  /** @type {(force: boolean, apply?: string[]) => Promise<void>} */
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
    if (hadFocus) body.closest("dialog")?.querySelector("button")?.focus();
    if (body.isConnected) await onUndo();
  }
  await load(false);
  dialog("Undo", () => body);
}

/** @param {UndoActionReply} action */
function described({ state, record, title, tool, reason, inverse, changes = [], kept = [] }) {
  /** @type {Array<[string, import("../lib/types").FieldChangeReply]>} */
  const fields = changes
    .filter((each) => each.field !== DELETED)
    .map((each) => [each.field, { before: each.now, after: each.to }]);
  /** @param {string} field */
  const name = (field) => (field === DELETED ? "The record" : field);
  const notes = [
    reason,
    inverse && `By the tool's inverse, as mission ${inverse}.`,
    ...changes.map((each) => each.field === DELETED && (each.to ? "Deletes the record." : "Brings the record back.")),
    ...changes.map((each) => each.overwrites && `${name(each.field)}: overwrites an edit by ${each.overwrites.id}.`),
    ...kept.map((each) => `${name(each.field)} is kept: ${each.by.id} has edited it since.`),
  ];
  const subject = title ? [h("b.text", `${title}`), h("span.soft", record?.split("/")[0])] : h("code", record ?? tool);
  return h(
    ".stack",
    h(".row", badge(LOOKS[state] ?? state, state.replace("_", " ")), subject),
    notes.filter(Boolean).map((note) => h("p.text", note)),
    changeTable(fields),
  );
}
