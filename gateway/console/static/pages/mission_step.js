// Exactly what the model was sent in one step, and what it replied.

import { whole } from "../lib/api.js";
import { action, dialog, h, json, number } from "../lib/dom.js";

/** @typedef {{role: string, text: string, tool?: string, is_error?: boolean, calls?: Array<{name: string, arguments: string}>}} Message */

/** @param {Partial<Message>} message */
const words = ({ text, calls = [] }) =>
  [text, ...calls.map((call) => `→ ${call.name}(${call.arguments})`)].filter(Boolean).join("\n");
/** @type {(label: string, text: string) => HTMLElement} */
const section = (label, text) => h("div", h("p.soft", label), h("pre", text));
/** @param {Message} message */
const labelOf = (message) =>
  message.role === "tool" ? `${message.is_error ? "error" : "result"} of ${message.tool}` : message.role;

/**
 * @param {import("./mission_progress.js").Target} target
 * @param {string} task
 * @param {number} step
 * @param {() => void} [fork] Given where a fork can begin after this step.
 */
export async function openStep(target, task, step, fork) {
  const { agent, model, prompt, reply, usage, error } = await whole("step", { ...target, task, step });
  const tokens = usage && `${number(usage.input_tokens ?? 0)} tokens in, ${number(usage.output_tokens ?? 0)} out`;
  /** @type {Message[]} */
  const messages = prompt.messages;
  dialog(`Step ${step} of ${agent}`, (close) => [
    h("p.soft", [model, tokens].filter(Boolean).join(" · ")),
    prompt.system ? section("system", prompt.system) : null,
    prompt.tools?.length > 0 && h("details", h("summary", `Tools offered: ${prompt.tools.length}`), json(prompt.tools)),
    prompt.output_schema && h("details", h("summary", "Output schema"), json(prompt.output_schema)),
    messages.map((message) => section(labelOf(message), words(message))),
    section("reply", reply ? words(reply) : "(none recorded)"),
    error && json(error),
    fork &&
      h(
        ".row",
        action("Fork after this step", () => {
          close();
          fork();
        }),
      ),
  ]);
}
