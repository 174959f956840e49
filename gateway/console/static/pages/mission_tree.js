// The delegation tree: each task with its steps and calls. It only grows in place, so the focus and a selection stay.

import { action, badge, fill, h } from "../lib/dom.js";
import { FINAL, wentWell } from "./mission_progress.js";
import { openStep } from "./mission_step.js";

const SPOKEN_CHARS = 2000;
const shortened = (text) => (text.length > SPOKEN_CHARS ? `${text.slice(0, SPOKEN_CHARS)}…` : text);

function remembered(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

export class Tree {
  element = h(".tree");
  #tasks = new Map();
  #mayFork = false;

  constructor(target, isOwn, isReadable) {
    Object.assign(this, { target, isOwn, isReadable });
  }

  onMission(mission) {
    this.#mayFork = this.isOwn && FINAL.includes(mission.state);
    for (const { id, agent, state, objective, parent, error } of mission.tasks) {
      const task = this.#task(id);
      if (task.state === state) continue;
      task.state = state;
      task.element.classList.toggle("ended", FINAL.includes(state));
      const about = parent && [
        h("span.soft.brief", { title: objective }, shortened(objective)),
        error && h("p.problem", error.message || error.code),
      ];
      fill(task.head, h("b", agent), badge(state), about);
      if (!task.element.parentNode) (parent ? this.#task(parent).list : this.element).append(task.element);
    }
  }

  onText({ task, step, text = "", restart }) {
    const { speech, isWhole } = this.#step(task, step);
    if (isWhole) return;
    if (restart) fill(speech);
    speech.append(h("span", text));
  }

  onEvent(event) {
    const { type, task, content } = event;
    if (type === "model_requested") {
      const step = this.#step(task, event.step);
      if (step.wasAsked) fill(step.speech);
      Object.assign(step, { wasAsked: true, isWhole: false }).speech.classList.add("live");
    } else if (type === "model_replied" || type === "model_failed") {
      const step = Object.assign(this.#step(task, event.step), { isWhole: type === "model_replied" });
      const said =
        shortened(content?.text ?? "") ||
        (event.tools?.length > 0 && h("span.soft", `calls ${event.tools.join(", ")}`));
      fill(step.speech, event.error && [badge("failed", event.error), " "], said).classList.remove("live");
    } else if (type === "task_delegated") {
      this.#task(task).list.append(this.#task(event.child).element);
      this.#task(task).delegated.add(event.call);
      this.#task(task).calls.get(event.call)?.remove();
    } else if (type === "guardrail_ruled" && !["pass", "allow"].includes(event.verdict)) {
      this.#task(task).list.append(
        h(".call", h("span.soft", `guardrail ${event.guardrail}`), badge("pending", event.verdict)),
      );
    } else if (type === "call_started") this.#call(event, badge("running"));
    else if (type === "call_proposed") this.#call(event, badge("pending", "proposed"));
    else if (type === "question_asked") this.#call({ ...event, tool: "ask" }, badge("pending", "asked"));
    else if (type === "outcome_unknown") this.#call(event, badge("pending", "outcome unknown"));
    else if (type === "call_finished")
      this.#call(event, badge(wentWell(event.outcome) ? "ok" : "failed", event.outcome), content?.text ?? "");
  }

  #task(id) {
    return remembered(this.#tasks, id, () => {
      const [head, list] = [h(".row.task-head"), h(".items")];
      return {
        element: h("section.task", head, list),
        head,
        list,
        steps: new Map(),
        calls: new Map(),
        delegated: new Set(),
      };
    });
  }

  #step(id, number) {
    const task = this.#task(id);
    return remembered(task.steps, number, () => {
      const speech = h("p.text.speech");
      const open = () => openStep(this.target, id, number, this.#mayFork);
      task.list.append(
        h(".step", this.isReadable ? action(`Step ${number}`, open) : h("span.soft", `Step ${number}`), speech),
      );
      return { speech };
    });
  }

  #call({ task: id, call, tool }, mark, result) {
    const task = this.#task(id);
    if (task.delegated.has(call)) return;
    const row = remembered(task.calls, call, () => task.list.appendChild(h("div")));
    const line = [h("code", tool?.replace(/^node:/, "") || "unknown tool"), " ", mark];
    row.className = result === undefined ? "call open" : "call";
    fill(row, result ? h("details", h("summary", line), h("pre", result)) : line);
  }
}
