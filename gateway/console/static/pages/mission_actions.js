// What can be done to a mission: cancel, retry, fork and undo.

import { call } from "../lib/api.js";
import { action, dialog, field, form, h } from "../lib/dom.js";
import { isSealed } from "../lib/parts.js";
import { FINAL } from "./mission_progress.js";
import { amountFields, amounts, missionPath, newId } from "./mission_start.js";
import { openUndo } from "./mission_undo.js";

export function actionsFor({ id, user, state, trace_id: trace, erased }, session) {
  const target = { id, owner: user };
  const href = session.trace_url.replaceAll("{trace_id}", encodeURIComponent(trace));
  const afterwards = [
    state === "failed" && action("Retry", () => openRetry(target)),
    action("Fork", () => openFork(target, "t1", 0)),
    action("Undo", () => openUndo(target)),
  ];
  const mayAct = user === session.user && !isSealed(session) && state !== "rejected" && !erased;
  return [
    href && trace && h("a.button", { href, target: "_blank", rel: "noreferrer" }, "Trace"),
    mayAct && (FINAL.includes(state) ? afterwards : action("Cancel", () => openCancel(target), "danger")),
  ];
}

function ask(title, about, fields, run) {
  dialog(title, (close) =>
    form((values) => run(values).then(close), h("p", about), fields, h(".row", h("button.primary", title))),
  );
}

function openCancel(target) {
  ask("Cancel the mission", "All its tasks stop. What they have already changed stays until you undo it.", null, () =>
    call("cancel", target),
  );
}

function openRetry(target) {
  ask(
    "Retry",
    "It goes on from its last good step. If it ran out of budget, add some.",
    amountFields(),
    async (values) => {
      await call("retry", { ...target, ...amounts(values) });
      dispatchEvent(new HashChangeEvent("hashchange")); // Its stream of events had ended.
    },
  );
}

export function openFork(target, task, step) {
  const id = newId();
  const fields = [
    field(
      "After step (0 is the beginning)",
      h("input", { name: "at", type: "number", min: 0, value: step, required: true }),
    ),
    field("Another model", h("input", { name: "model" })),
    field("Other instructions", h("textarea", { name: "instructions", rows: 3 })),
  ];
  ask(
    "Fork",
    "A new mission goes on from here. Each of its writes needs your approval.",
    fields,
    async ({ at, model, instructions }) => {
      const changes = { model: model.trim() || undefined, instructions: instructions || undefined };
      location.hash = missionPath(await call("fork", { ...target, task, at: Number(at), new_id: id, ...changes }));
    },
  );
}
