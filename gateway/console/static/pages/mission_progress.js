// What the root task's events say of its limits, and of its workflow's nodes.

/** @import { EventReply, Mission } from "../lib/types" */
/** @typedef {{id: string, owner: string}} Target Names a mission in a request. */

export const FINAL = ["completed", "failed", "canceled", "rejected"];
/** @param {string} outcome */
export const wentWell = (outcome) => outcome === "ok" || outcome === "settled";

/**
 * The node of each call of a workflow's step, in order. It is empty for any other step.
 * @param {{nodes?: Record<string, number>, slots?: number[]} | null | undefined} notes
 */
export function nodesOf(notes) {
  const names = Object.entries(notes?.nodes ?? {}).flatMap(([name, calls]) =>
    Array.from({ length: calls }, () => name),
  );
  return notes?.slots?.map((slot) => names[slot]) ?? names;
}

export class Progress {
  /** @type {{tokens?: number, cost?: number}} */
  limits = {};
  /** @type {Set<string>} */
  #done = new Set();
  /** @type {Map<string, {node: string, state: string, child?: string}>} The latest step's calls that have not gone well. */
  #open = new Map();

  /** @param {EventReply} event */
  onEvent(event) {
    const { type, content } = event;
    if (event.task !== "t1") return;
    if (type === "task_started") this.limits = { tokens: event.limits.tokens, cost: event.limits.cost };
    if (type === "task_taken_over" && event.limits)
      this.limits = { tokens: event.limits.tokens, cost: event.limits.cost };
    if (type === "budget_raised") {
      if (this.limits.tokens) this.limits.tokens += event.by.tokens;
      if (this.limits.cost) this.limits.cost += event.by.cost;
    }
    if ((type === "calls_planned" || type === "task_forked") && content?.notes?.nodes) {
      for (const name of Object.keys(content.notes.nodes)) this.#done.add(name);
      const calls = nodesOf(content.notes).map((node, n) => ({ id: `${event.step}.${n + 1}`, node }));
      this.#open = new Map(calls.map(({ id, node }) => [id, { node, state: "running" }]));
      if (type === "task_forked")
        for (const [n, { outcome }] of (content.steps.at(-1)?.calls ?? []).entries()) this.#end(calls[n].id, outcome);
    }
    const call = this.#open.get(event.call);
    if (!call) return;
    if (type === "call_finished" || type === "result_arrived_late") this.#end(event.call, event.outcome);
    if (type === "call_proposed" || type === "question_asked" || type === "outcome_unknown") call.state = "waiting";
    if (type === "call_started" || type === "task_delegated")
      Object.assign(call, { state: "running", child: event.child });
  }

  /** @type {(id: string, outcome: string) => void} */
  #end(id, outcome) {
    const call = this.#open.get(id);
    if (wentWell(outcome)) this.#open.delete(id);
    else if (call) call.state = "failed";
  }

  /** @param {string[]} nodes Those that ran in a fork's origin. */
  inherit(nodes) {
    for (const node of nodes) this.#done.add(node);
  }

  /** @param {Mission} mission */
  nodeStates({ state: missionState, tasks }) {
    const states = Object.fromEntries([...this.#done].map((name) => [name, "done"]));
    for (const { node, state, child } of this.#open.values()) {
      const below = tasks.filter((task) => child && `${task.id}-`.startsWith(`${child}-`));
      if (states[node] === "failed") continue;
      if (below[0]?.state === "completed" && state !== "failed") continue;
      if (missionState === "canceled" && state !== "failed") states[node] = "canceled";
      else if (state === "failed" || FINAL.includes(missionState)) states[node] = "failed";
      else states[node] = below.some((task) => task.state === "input_required") ? "waiting" : state;
    }
    return states;
  }
}
