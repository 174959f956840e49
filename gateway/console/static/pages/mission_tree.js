// The delegation tree: each task with its steps and calls. It only grows in place, so the focus and a selection stay.

import { exactly } from "../lib/api.js";
import { action, badge, fill, h } from "../lib/dom.js";
import { openFork } from "./mission_actions.js";
import { FINAL, nodesOf, wentWell } from "./mission_progress.js";
import { openStep } from "./mission_step.js";

/** @import { EventReply, ForkPointReply, Mission, UndoActionReply } from "../lib/types" */
/** @import { Child } from "../lib/dom.js" */
/**
 * @typedef {{name?: string, arguments?: string, node?: string}} Asked What a model or a plan asked for.
 * @typedef {{speech: HTMLElement, wasAsked?: boolean, isWhole?: boolean}} Step
 * @typedef {{element: HTMLElement, head: HTMLElement, list: HTMLElement, steps: Map<number, Step>,
 *   asked: Map<string, Asked>, calls: Map<string, CallRow>, delegated: Set<string>,
 *   shown?: string, node?: string, isPart?: boolean}} Task
 */

const SPOKEN_CHARS = 2000;
/** @param {string} text */
const shortened = (text) => (text.length > SPOKEN_CHARS ? `${text.slice(0, SPOKEN_CHARS)}…` : text);

/** @type {<K, V>(map: Map<K, V>, key: K, create: () => V) => V} */
function remembered(map, key, create) {
  const value = map.get(key) ?? create();
  map.set(key, value);
  return value;
}

/**
 * Arguments as a model wrote them, which may not be JSON.
 * @param {string} text
 */
function indented(text) {
  try {
    return JSON.stringify(exactly(text), null, 2);
  } catch {
    return text;
  }
}

/** One call: its state in a line, which opens to its arguments and its result. */
class CallRow {
  mark = h("span.mark");
  undone = h("span");
  #name = h("code");
  #brief = h("span.soft.brief");
  #arguments = h("div");
  #result = h("div");
  element = h(
    "details.call",
    h("summary", this.#name, this.mark, this.undone, this.#brief),
    this.#arguments,
    this.#result,
  );

  /** @type {(name: string, given?: string, label?: string) => void} */
  describe(name, given, label = "Arguments") {
    fill(this.#name, name.replace(/^node:/, "") || "unknown tool");
    if (given === undefined) return;
    fill(this.#brief, given === "{}" ? "" : given.slice(0, 200));
    fill(this.#arguments, h("p.soft", label), h("pre.arguments", { tabindex: 0 }, indented(given)));
  }

  /** @type {(outcome: string, text?: string, isLate?: boolean) => void} */
  end(outcome, text, isLate) {
    this.element.classList.remove("open");
    fill(this.mark, badge(wentWell(outcome) ? "ok" : "failed", isLate ? `${outcome}, reported late` : outcome));
    fill(this.#result, text ? [h("p.soft", "Result"), h("pre.returned", { tabindex: 0 }, text)] : null);
  }

  /** @type {(tone: string, text: string) => void} */
  goOn(tone, text) {
    this.element.classList.add("open");
    fill(this.mark, badge(tone, text), h("span.badge.unfinished", tone === "running" ? "no result" : "did not go on"));
  }
}

export class Tree {
  element = h(".tree");
  /** @type {ForkPointReply[]} */
  points = [];
  /** @type {Map<string, Task>} */
  #tasks = new Map();
  /** @type {Map<string, string>} The call of each proposal. */
  #proposed = new Map();

  /**
   * @param {import("./mission_progress.js").Target} target
   * @param {boolean} isReadable
   */
  constructor(target, isReadable) {
    this.target = target;
    this.isReadable = isReadable;
  }

  /** @param {Mission} mission */
  onMission(mission) {
    for (const { id, agent, state, objective, parent, error } of mission.tasks) {
      const task = this.#task(id);
      if (task.shown === (task.shown = JSON.stringify([state, error, task.node]))) continue;
      task.element.classList.toggle("ended", FINAL.includes(state));
      const about = parent && [
        h("span.soft.brief", { title: objective }, shortened(objective)),
        error && h("p.problem", error.message || error.code),
      ];
      fill(
        task.head,
        h("b", task.node ?? agent),
        task.node && !task.isPart && h("span.soft", agent),
        badge(state),
        about,
      );
      if (!task.element.parentNode) (parent ? this.#task(parent).list : this.element).append(task.element);
    }
  }

  /** @param {UndoActionReply[]} undone */
  onUndone(undone) {
    for (const { task, call } of undone) {
      const row = this.#task(task).calls.get(call);
      if (row) fill(row.undone, badge("pending", "undone"));
    }
  }

  /** @param {{task: string, step: number, text?: string, restart?: boolean}} piece */
  onText({ task, step, text = "", restart }) {
    const { speech, isWhole } = this.#step(task, step);
    if (isWhole) return;
    if (restart) fill(speech);
    speech.append(h("span", text));
  }

  /** @param {EventReply} event */
  onEvent(event) {
    const { type, task: id, content } = event;
    const task = this.#task(id);
    const row = (call = event.call, tool = event.tool) => this.#call(task, call, tool);
    if (type === "model_requested") {
      const step = this.#step(id, event.step);
      if (step.wasAsked) fill(step.speech);
      Object.assign(step, { wasAsked: true, isWhole: false }).speech.classList.add("live");
    } else if (type === "model_replied" || type === "model_failed") {
      const step = Object.assign(this.#step(id, event.step), { isWhole: type === "model_replied" });
      const said =
        shortened(content?.text ?? "") ||
        (event.tools?.length > 0 && h("span.soft", `calls ${event.tools.join(", ")}`));
      fill(step.speech, event.error && [badge("failed", event.error), " "], said).classList.remove("live");
      this.#note(task, event.step, content?.calls);
    } else if (type === "calls_planned") this.#planned(task, event);
    else if (type === "task_forked") this.#copied(task, event);
    else if (type === "task_delegated") {
      const child = this.#task(event.child);
      Object.assign(child, {
        node: task.asked.get(event.call)?.node ?? (event.part || undefined),
        isPart: !!event.part,
      });
      task.list.append(child.element);
      task.delegated.add(event.call);
      task.calls.get(event.call)?.element.remove();
    } else if (type === "guardrail_ruled" && !["pass", "allow"].includes(event.verdict))
      this.#remark(task, `Guardrail ${event.guardrail} `, badge("pending", event.verdict));
    else if (type === "task_retried") this.#remark(task, "Retried from here");
    else if (type === "call_started") row().goOn("running", "running");
    else if (type === "call_proposed") {
      this.#proposed.set(event.proposal, event.call);
      row().goOn("pending", "waits for approval");
    } else if (type === "proposal_decided") {
      const call = this.#proposed.get(event.proposal);
      if (call && event.state === "approved") row(call).goOn("approved", "approved");
      if (call && content?.arguments)
        row(call).describe(event.tool, JSON.stringify(content.arguments), "Arguments, as edited by the approver");
    } else if (type === "question_asked") row().goOn("pending", "waits for an answer");
    else if (type === "outcome_unknown") row().goOn("pending", "outcome unknown");
    else if (type === "call_finished") row().end(event.outcome, content?.text);
    else if (type === "result_arrived_late") row().end(event.outcome, content?.text, true);
  }

  /** @type {(task: Task, ...said: Child[]) => void} */
  #remark(task, ...said) {
    task.list.append(h("p.soft", said));
  }

  /** @type {(task: Task, step: number, calls?: Asked[], nodes?: string[]) => void} */
  #note(task, step, calls = [], nodes = []) {
    for (const [n, call] of calls.entries()) task.asked.set(`${step}.${n + 1}`, { ...call, node: nodes[n] });
  }

  /**
   * A step whose calls a workflow or an agent's code chose. It has no prompt to open.
   * @type {(task: Task, event: EventReply) => void}
   */
  #planned(task, { step, content, by_code: isByCode }) {
    const nodes = nodesOf(content?.notes);
    this.#note(task, step, content?.calls, nodes);
    if (task.steps.has(step) || step === 0) return;
    const about = [...new Set(nodes)].join(", ") || (isByCode ? "made by the agent's code" : "");
    task.list.append(h(".step", h("span.soft.number", `Step ${step}`), h("p.soft", about)));
  }

  /**
   * The steps that a fork took over from its origin.
   * @type {(task: Task, event: EventReply) => void}
   */
  #copied(task, { content, step: last }) {
    const list = h(".items");
    for (const { step, reply, calls } of content?.steps ?? []) {
      list.append(h(".step", h("span.soft.number", `Step ${step}`), h("p.text", shortened(reply.text))));
      for (const { request, outcome, result } of calls) {
        const row = new CallRow();
        row.describe(request.name, request.arguments);
        row.end(outcome, result.text);
        list.append(row.element);
      }
    }
    const steps = last > 1 ? `Steps 1 to ${last}` : "Step 1";
    if (last > 0) task.list.append(h("details.copied", h("summary", `${steps}, copied from the origin`), list));
  }

  /** @type {(id: string) => Task} */
  #task(id) {
    return remembered(this.#tasks, id, () => {
      const [head, list] = [h(".row.task-head"), h(".items")];
      const element = h("section.task", head, list);
      return { element, head, list, steps: new Map(), asked: new Map(), calls: new Map(), delegated: new Set() };
    });
  }

  /** @type {(id: string, number: number) => Step} */
  #step(id, number) {
    const task = this.#task(id);
    return remembered(task.steps, number, () => {
      const open = () => {
        const mayFork = this.points.some((each) => each.task === id && each.steps.includes(number));
        return openStep(
          this.target,
          id,
          number,
          mayFork ? () => openFork(this.target, this.points, id, number) : undefined,
        );
      };
      const name = task.isPart ? (number === 1 ? "Prompt" : `Prompt ${number}`) : `Step ${number}`;
      const [label, speech] = [this.isReadable ? action(name, open) : h("span.soft", name), h("p.text.speech")];
      task.list.append(h(".step", label, speech));
      return { speech };
    });
  }

  /** @type {(task: Task, call: string, tool: string) => CallRow} */
  #call(task, call, tool) {
    return remembered(task.calls, call, () => {
      const [row, asked] = [new CallRow(), task.asked.get(call)];
      const name = (tool || asked?.name || "").replace(/^node:/, "");
      row.describe(asked?.node && asked.node !== name ? `${asked.node}: ${name}` : name, asked?.arguments);
      if (!task.delegated.has(call)) task.list.append(row.element);
      return row;
    });
  }
}
