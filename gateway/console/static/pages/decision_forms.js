// The controls of a card: approving, editing and rejecting, answering, and topping up.

import { call } from "../lib/api.js";
import { action, field, fill, form, h } from "../lib/dom.js";
import { numberBox, readNumber } from "../lib/numbers.js";
import { FieldError, focusIn } from "../lib/schema_form.js";
import { editor } from "./decision_change.js";

/** @typedef {import("./decisions.js").Place} Place */
/** @typedef {import("./decisions.js").Attempt} Attempt */
/** @typedef {(attempt: Attempt) => Promise<void>} Decide */

/** @type {Record<string, string[]>} */
const CHOICES = {
  outcome_unknown: ["done", "not done", "run again"],
  guardrail: ["allow", "block"],
  parked: ["resume", "give up"],
};

/** @param {HTMLElement} element @param {Place & {id: string}} item */
function drafted(element, { owner, mission, id }) {
  element.dataset.draft = `decision/${owner}/${mission}/${id}`;
  return element;
}

/**
 * An owner may reject even what only others may approve. The editor is outside the form, so Enter in it approves nothing.
 * @param {import("../lib/types").ProposalReply & Place} item
 * @param {Decide} decide
 */
export function proposalForm(item, decide) {
  /** @type {ReturnType<typeof editor> | null} */
  let editing = null;
  const dropProblem = () => element.querySelector(".problem")?.remove();
  const place = h("div", { hidden: true, oninput: dropProblem });
  const approve = h("button.primary", { name: "verb", value: "approve" }, "Approve");
  const edit = action("Edit", async () => {
    const { parameters } = await call("decision", { id: item.mission, owner: item.owner, item: item.id });
    show(editor(item.arguments ?? {}, parameters));
    focusIn(place);
  });
  const cancel = action("Cancel edit", () => {
    show(null);
    edit.focus();
  });
  cancel.hidden = true;

  /** @param {typeof editing} now */
  function show(now) {
    editing = now;
    dropProblem();
    fill(place, now?.element);
    fill(approve, now ? "Approve as edited" : "Approve");
    [place.hidden, cancel.hidden, edit.hidden] = [!now, !now, Boolean(now)];
  }

  function edited() {
    try {
      return editing?.read();
    } catch (error) {
      if (error instanceof FieldError) error.box.focus();
      throw error;
    }
  }

  const element = form(
    ({ verb, feedback }) =>
      decide(verb === "approve" ? { verb, feedback, arguments: edited() } : { verb: "reject", feedback }),
    h("textarea", {
      name: "feedback",
      rows: 1,
      "aria-label": "Feedback",
      placeholder: "Feedback for the agent (optional)",
    }),
    h(".row", item.yours && [approve, edit, cancel], h("button.danger", { name: "verb", value: "reject" }, "Reject")),
  );
  return h(".stack", place, drafted(element, item));
}

/** @param {import("../lib/types").QuestionReply & Place} item @param {Decide} decide */
export function questionForm(item, decide) {
  if (item.kind === "budget") return topUpForm(decide);
  /** @param {string} value */
  const button = (value) => h("button.choice", { name: "choice", value }, value);
  if (item.choices.length)
    return form(({ choice }) => decide({ verb: "answer", text: choice }), h(".row", item.choices.map(button)));
  const choices = CHOICES[item.kind]?.map(button);
  const element = form(
    ({ choice, text }) => decide({ verb: "answer", text: [choice, text.trim()].filter(Boolean).join(": ") }),
    field(
      choices ? "Remark (optional)" : "Your answer",
      h("textarea", { name: "text", rows: choices ? 1 : 2, required: !choices }),
    ),
    h(".row", choices ?? h("button.primary", "Answer")),
  );
  return drafted(element, item);
}

/** @param {Decide} decide */
function topUpForm(decide) {
  const labels = { tokens: "Tokens", cost: "Cost", steps: "Steps" };
  return form(
    (values) => {
      const given = Object.keys(labels).filter((name) => values[name].trim());
      if (!given.length) throw new Error("Say how many tokens or steps, or how much money, to add.");
      const amounts = given.map((name) => [name, Number(readNumber(values[name], name !== "cost"))]);
      return decide({ verb: "top_up", amounts: Object.fromEntries(amounts) });
    },
    h(
      ".columns",
      Object.entries(labels).map(([name, label]) => field(label, numberBox({ name }))),
    ),
    h(".row", h("button.primary", "Top up")),
  );
}
