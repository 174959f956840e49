// What can be done to a mission: cancel, retry, fork and undo.

import { call } from "../lib/api.js";
import { action, dialog, field, fill, form, h, number } from "../lib/dom.js";
import { isSealed, refresh, select } from "../lib/parts.js";
import { FINAL } from "./mission_progress.js";
import { amountFields, amounts, missionPath, newId } from "./mission_start.js";
import { openUndo } from "./mission_undo.js";

/** @import { ForkPointReply, FundingReply, Mission } from "../lib/types" */
/** @import { Target } from "./mission_progress.js" */
/**
 * What the page has found out beside the mission itself.
 * @typedef {{points: ForkPointReply[], funding?: FundingReply, hasWritten: boolean, onUndo: () => unknown}} Options
 */

/**
 * @param {Mission} mission
 * @param {import("../lib/parts.js").Session} session
 * @param {Options} options
 */
export function actionsFor({ id, user, state, trace_id: trace, erased, error }, session, options) {
  const target = { id, owner: user };
  const { points, funding } = options;
  const href = session.trace_url.replaceAll("{trace_id}", encodeURIComponent(trace));
  const isOwn = user === session.user;
  const isOpen = !isSealed(session, user) && state !== "rejected" && !erased;
  const mayRetry = state === "failed" && !["blocked", "damaged"].includes(error?.code ?? "");
  return [
    href && trace ? h("a.button", { href, target: "_blank", rel: "noreferrer" }, "Trace") : null,
    isOpen && [
      mayRetry && funding && (isOwn || funding.yours) && action("Retry", () => openRetry(target, funding, isOwn)),
      points.length > 0 && action("Fork", () => openFork(target, points)),
      isOwn && FINAL.includes(state) && options.hasWritten && action("Undo", () => openUndo(target, options.onUndo)),
      isOwn && !FINAL.includes(state) && action("Cancel", () => openCancel(target), "danger"),
    ],
  ];
}

/** @param {FundingReply} funding */
export const whoMayFund = ({ funders }) =>
  funders.length
    ? `${new Intl.ListFormat("en", { type: "disjunction" }).format(funders)} can add to its budget.`
    : "Nobody has the right to add to its budget. An operator can give it, as “funds”.";

/**
 * @param {string} title
 * @param {string} about
 * @param {import("../lib/dom.js").Child} fields
 * @param {(values: Record<string, string>) => Promise<unknown>} run
 */
function ask(title, about, fields, run) {
  dialog(title, (close) =>
    form((values) => run(values).then(close), h("p", about), fields, h(".row", h("button.primary", title))),
  );
}

/** @param {Target} target */
function openCancel(target) {
  ask("Cancel the mission", "All its tasks stop. What they have already changed stays until you undo it.", null, () =>
    call("cancel", target),
  );
}

/** @type {(target: Target, funding: FundingReply, isOwn: boolean) => void} */
function openRetry(target, funding, isOwn) {
  const { room, yours } = funding;
  const own = [room.tokens && `${number(room.tokens)} tokens`, room.steps && `${number(room.steps)} steps`].filter(
    Boolean,
  );
  const mayAdd = yours || own.length > 0 || room.cost > 0;
  const fields = [
    mayAdd && [h("p.soft", isOwn ? "If it ran out of budget, add:" : "Add to its budget:"), amountFields()],
    !yours &&
      mayAdd &&
      h("p.soft", `You can raise it to the agent's limits${own.length ? `: by ${own.join(" and ")}` : ""}.`),
    !yours && h("p.soft", mayAdd && "Above those: ", whoMayFund(funding)),
  ];
  ask("Retry", "It goes on from its last good step.", fields, async (values) => {
    if (!isOwn && !Object.keys(amounts(values)).length)
      throw new Error(`Enter an amount. Only ${target.owner} can retry it without one.`);
    await call("retry", { ...target, ...amounts(values) });
    refresh();
  });
}

/**
 * @param {Target} target
 * @param {ForkPointReply[]} points Where a fork can begin.
 * @param {string} [task]
 * @param {number} [step]
 */
export function openFork(target, points, task = points[0].task, step = undefined) {
  const id = newId();
  const choices = h(".stack");
  const tasks = select(
    "task",
    points.map((each) => [each.task, `${each.agent} (${each.task})`]),
    task,
  );
  function offer() {
    const { steps, models } = points[tasks.selectedIndex];
    const places = steps.map((each) => [`${each}`, each ? `After step ${each}` : "The beginning"]);
    fill(
      choices,
      field("Go on from", select("at", places, `${step}`)),
      field("Model", select("model", [["", "The same model"], ...models])),
    );
  }
  tasks.addEventListener("change", offer);
  offer();
  const fields = [
    h("div", { hidden: points.length === 1 }, field("Task", tasks)),
    choices,
    field("Other instructions (optional)", h("textarea", { name: "instructions", rows: 3 })),
  ];
  ask("Fork", "A new mission goes on from there. Each of its writes needs your approval.", fields, async (values) => {
    const changes = { model: values.model || undefined, instructions: values.instructions || undefined };
    const request = { ...target, task: values.task, at: Number(values.at), new_id: id, ...changes };
    location.hash = missionPath(await call("fork", request));
  });
}
