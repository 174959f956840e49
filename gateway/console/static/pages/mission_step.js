// Exactly what the model was sent in one step, and what it replied.

import { whole } from "../lib/api.js";
import { action, dialog, h, json, number } from "../lib/dom.js";
import { openFork } from "./mission_actions.js";

const words = ({ text, calls = [] }) =>
  [text, ...calls.map((call) => `→ ${call.name}(${call.arguments})`)].filter(Boolean).join("\n");
const section = (label, text) => h("div", h("p.soft", label), h("pre", text));
const labelOf = (message) =>
  message.role === "tool" ? `${message.is_error ? "error" : "result"} of ${message.tool}` : message.role;

export async function openStep(target, task, step, mayFork) {
  const { agent, model, prompt, reply, usage, error } = await whole("step", { ...target, task, step });
  const tokens = usage && `${number(usage.input_tokens ?? 0)} tokens in, ${number(usage.output_tokens ?? 0)} out`;
  dialog(`Step ${step} of ${agent}`, (close) => [
    h("p.soft", [model, tokens].filter(Boolean).join(" · ")),
    section("system", prompt.system),
    prompt.tools?.length > 0 && h("details", h("summary", `Tools offered: ${prompt.tools.length}`), json(prompt.tools)),
    prompt.output_schema && h("details", h("summary", "Output schema"), json(prompt.output_schema)),
    prompt.messages.map((message) => section(labelOf(message), words(message))),
    section("reply", reply ? words(reply) : "(none recorded)"),
    error && json(error),
    mayFork &&
      h(
        ".row",
        action("Fork after this step", () => (close(), openFork(target, task, step))),
      ),
  ]);
}
