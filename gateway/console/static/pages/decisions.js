// Proposals and questions as cards. Each item has `mission` and `owner`.

import { call } from "../lib/api.js";
import { action, badge, field, fill, form, h, toast, when } from "../lib/dom.js";
import { keyed } from "../lib/keyed.js";
import { isSealed } from "../lib/parts.js";
import { editor, heldText, proposed } from "./decision_change.js";
import { amountFields, amounts, missionPath } from "./mission_start.js";

const CHOICES = {
  outcome_unknown: ["done", "not done", "run again"],
  guardrail: ["allow", "block"],
  parked: ["resume", "give up"],
};
const TITLES = {
  outcome_unknown: "Did this happen?",
  guardrail: "A guardrail asks",
  parked: "A task is parked",
  budget: "The budget has run out",
};

/** When cards move, a click that was meant for one, or the second of a double click, must not decide another. */
const settle = (list) => list.animate({ pointerEvents: ["none", "none"] }, 600);

export function decisions(session, { linked = false } = {}) {
  const element = h(".stack.decisions");
  new MutationObserver(() => settle(element)).observe(element, { childList: true });
  return {
    element,
    show: keyed(
      element,
      (item) => `${item.owner}/${item.mission}/${item.id}`,
      (item) => card(item, linked, session),
    ),
  };
}

function card(item, linked, session) {
  const about = h(".stack");
  const element = h("article.card.stack.decision", about);
  let [wasTypedIn, isSent] = [false, false];
  element.addEventListener("input", () => (wasTypedIn = true));

  function remove() {
    if (element.contains(document.activeElement)) element.closest("main").focus({ preventScroll: true });
    element.remove();
  }

  async function decide(verb, fields, done) {
    isSent = true;
    await call(verb, { id: item.mission, owner: item.owner, ...fields }).finally(() => (isSent = false));
    remove();
    toast(done);
  }

  function retire() {
    if (isSent || !wasTypedIn) return remove();
    element.querySelectorAll("form button").forEach((button) => (button.disabled = true));
    element.append(
      h(
        ".row",
        { role: "status" },
        "This no longer waits for you. What you typed was not sent.",
        action("Dismiss", remove),
      ),
    );
  }

  const isProposal = "tool" in item;
  const link = linked && h("a", { href: missionPath({ id: item.mission, user: item.owner }) }, "Open the mission");
  const title = isProposal ? ["Approve ", h("code", item.tool), "?"] : (TITLES[item.kind] ?? "A question");
  element.prepend(h(".row.spread", h("h2", title), link));
  const controls = element.appendChild(h("div"));
  let wasYours;

  function update(now) {
    const asker = h(
      "p.soft",
      "Asked by ",
      h("b", now.chain.join(" → ")),
      linked && now.owner !== session.user && ` for ${now.owner}`,
      now.expires && [" · expires ", when(now.expires)],
    );
    const why = [now.text, now.rationale].filter(Boolean).map((text) => h("p.text", text));
    if (isSealed(session, now.owner))
      return fill(
        about,
        asker,
        h("p.soft", now.yours ? "Decide it on one of your devices." : "It waits for someone else."),
      );
    const subject = isProposal ? proposed(now) : now.kind === "guardrail" && now.yours && heldText(now);
    fill(
      about,
      asker,
      why,
      now.reason && h("p.text.soft", now.reason),
      subject,
      !now.yours && h("p", badge("pending", "waits for someone else")),
    );
    if (wasYours !== (wasYours = now.yours))
      fill(controls, isProposal ? proposalForm(now, decide) : now.yours && questionForm(now, decide));
  }
  return { element, update, retire };
}

/** An owner may reject even what only others may approve. */
function proposalForm({ id: proposal, arguments: given, yours }, decide) {
  const edits = editor(given ?? {});
  const approve = h("button.primary", { name: "verb", value: "approve" }, "Approve");
  const edit = action("Edit", () => {
    [edits.element.hidden, edit.hidden] = [false, true];
    fill(approve, "Approve as edited");
    edits.element.querySelector("textarea").focus();
  });
  const submit = ({ verb, feedback }) =>
    verb === "approve"
      ? decide(verb, { proposal, feedback, arguments: edits.read() }, "Approved.")
      : decide(verb, { proposal, feedback }, "Rejected.");
  return form(
    submit,
    edits.element,
    h("textarea", {
      name: "feedback",
      rows: 1,
      "aria-label": "Feedback",
      placeholder: "Feedback for the agent (optional)",
    }),
    h(
      ".row",
      yours && [approve, edits.element.hasChildNodes() && edit],
      h("button.danger", { name: "verb", value: "reject" }, "Reject"),
    ),
  );
}

function questionForm({ id: question, kind, choices: only }, decide) {
  if (kind === "budget")
    return form(
      (values) => decide("top_up", amounts(values), "Topped up."),
      amountFields(),
      h(".row", h("button.primary", "Top up")),
    );
  const button = (value) => h("button.choice", { name: "choice", value }, value);
  if (only.length)
    return form(({ choice }) => decide("answer", { question, text: choice }, "Answered."), h(".row", only.map(button)));
  const choices = CHOICES[kind]?.map(button);
  return form(
    ({ choice, text }) =>
      decide("answer", { question, text: [choice, text.trim()].filter(Boolean).join(": ") }, "Answered."),
    field(
      choices ? "Remark (optional)" : "Your answer",
      h("textarea", { name: "text", rows: choices ? 1 : 2, required: !choices }),
    ),
    h(".row", choices ?? h("button.primary", "Answer")),
  );
}
