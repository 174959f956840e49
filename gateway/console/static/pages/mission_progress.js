// What the root task's events say of its limits, and of its workflow's nodes.

export const FINAL = ["completed", "failed", "canceled", "rejected"];
export const wentWell = (outcome) => outcome === "ok" || outcome === "settled";

export class Progress {
  limits = {};
  #done = new Set();
  /** The node of each call of the latest step that has not gone well yet. */
  #open = new Map();
  #failed = new Set();

  onEvent(event) {
    if (event.task !== "t1") return;
    if (event.type === "task_started") this.limits = { tokens: event.limits.tokens, cost: event.limits.cost };
    if (event.type === "budget_raised") {
      for (const [name, more] of Object.entries(event.by)) if (this.limits[name]) this.limits[name] += more;
    }
    if (event.type === "calls_planned" && event.content?.notes?.nodes) {
      const { nodes, slots } = event.content.notes;
      const names = Object.entries(nodes).flatMap(([name, calls]) => Array(calls).fill(name));
      Object.keys(nodes).forEach((name) => this.#done.add(name));
      this.#open = new Map(
        (slots?.map((slot) => names[slot]) ?? names).map((name, index) => [`${event.step}.${index + 1}`, name]),
      );
    }
    if (event.type === "call_finished")
      wentWell(event.outcome) ? this.#open.delete(event.call) : this.#failed.add(event.call);
  }

  nodeStates(missionState) {
    const states = Object.fromEntries([...this.#done].map((name) => [name, "done"]));
    for (const [call, name] of this.#open) {
      if (states[name] !== "failed")
        states[name] = this.#failed.has(call) || FINAL.includes(missionState) ? "failed" : "running";
    }
    return states;
  }
}
