// The forms that start a mission or follow one up.

import { call, exactly } from "../lib/api.js";
import { field, fill, form, h, path } from "../lib/dom.js";

export const missionPath = ({ id, user }) => `${path("missions", id)}?${new URLSearchParams({ owner: user })}`;
/** `randomUUID` is missing on plain HTTP. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
export const amount = (name, step = 1) => h("input", { name, type: "number", min: step, step });
export const amounts = (values) =>
  Object.fromEntries(
    ["tokens", "cost", "steps"].filter((name) => values[name]).map((name) => [name, Number(values[name])]),
  );
export const amountFields = () =>
  h(
    ".columns",
    field("Tokens", amount("tokens")),
    field("Cost", amount("cost", 0.0001)),
    field("Steps", amount("steps")),
  );

export function parseJson(text, what) {
  try {
    return exactly(text.trim());
  } catch (error) {
    throw new Error(`${what} is not JSON: ${error.message}`);
  }
}

/** The id stays while nothing is changed, so that sending again after a lost reply starts nothing new. */
function submitting(requestOf, ...children) {
  let id = newId();
  const element = form(async (values) => {
    try {
      location.hash = missionPath(await call("submit", { id, conversation: id, ...requestOf(values) }));
    } catch (error) {
      if (!error.isTransient) id = newId(); // A rejected mission keeps its id.
      throw error;
    }
  }, children);
  element.addEventListener("input", () => (id = newId()));
  element.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && element.requestSubmit(),
  );
  return h(".card", element);
}

export function startForm(agents) {
  const about = h("span.soft", agents[0].description);
  const onchange = ({ target }) => fill(about, agents[target.selectedIndex].description);
  const check = (name, label) => h("label.row", h("input", { name, type: "checkbox" }), label);
  const more = h(
    ".stack",
    field("Title", h("input", { name: "title" })),
    field("Inputs, as JSON", h("textarea", { name: "inputs", rows: 2, spellcheck: "false" })),
    h("p.soft", "Limits below the agent's own:"),
    amountFields(),
    check("waits", "Ask me for a top-up when the budget runs out"),
    check("read_only", "Read only: change nothing"),
  );
  return submitting(
    (values) => ({
      agent: values.agent,
      objective: values.objective,
      title: values.title,
      inputs: values.inputs.trim() ? parseJson(values.inputs, "The text under Inputs") : undefined,
      limits: { ...amounts(values), on_budget: values.waits && "wait" },
      read_only: Boolean(values.read_only),
    }),
    field(
      "Objective",
      h("textarea", { name: "objective", rows: 3, required: true, placeholder: "What should be done?" }),
    ),
    h(
      ".start",
      h(
        "select",
        { name: "agent", "aria-label": "Agent", onchange },
        agents.map(({ name }) => h("option", name)),
      ),
      about,
      h("button.primary", "Start"),
    ),
    h("details", h("summary", "More options"), more),
  );
}

export function followUpForm({ agent, conversation }) {
  return submitting(
    ({ objective }) => ({ agent, conversation, objective }),
    field(
      "Follow up",
      h("textarea", {
        name: "objective",
        rows: 2,
        required: true,
        placeholder: `${agent} remembers this conversation`,
      }),
    ),
    h(".row", h("button", "Send")),
  );
}
