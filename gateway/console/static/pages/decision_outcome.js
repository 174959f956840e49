// What became of a proposal or a question. It is worded from the server's record, never from the button that was pressed.

import { h, when } from "../lib/dom.js";
import { isSame } from "../lib/schema_form.js";
import { edits } from "./decision_change.js";

/**
 * `isAsSent` says that this person's attempt is what was recorded. `sentence` is for a short notice, `details` for the card.
 * @typedef {{state: string, isAsSent: boolean, sentence: string, details: import("../lib/dom.js").Child}} Outcome
 */

/** @param {import("../lib/types").ActorReply} by @param {string} user */
const named = ({ id, name }, user) => (id === user ? "You" : name && name !== id ? `${name} (${id})` : id);

/**
 * @param {import("../lib/types").DecisionReply} record
 * @param {import("./decisions.js").Attempt | null} attempt
 * @param {string} user
 * @returns {Outcome}
 */
export function outcomeOf({ proposal, answer }, attempt, user) {
  if (answer) {
    const sent = attempt?.verb === "answer" ? attempt.text.trim() : null;
    const isAsSent = answer.by.id === user && [sent, sent?.split(":")[0].replace(" ", "_")].includes(answer.text);
    const details = [h("p.text", answer.text), h("p.soft", when(answer.at))];
    return { state: "answered", isAsSent, sentence: `${named(answer.by, user)} answered.`, details };
  }
  if (!proposal) return { state: "closed", isAsSent: false, sentence: "This no longer waits for you.", details: null };
  const { state, tool, decision } = proposal;
  if (!decision) {
    const cause = state === "expired" ? "It expired" : "Its task went on or ended";
    return { state, isAsSent: false, sentence: `${cause} before anyone decided.`, details: null };
  }
  const isEdited = decision.proposed !== undefined;
  const isAsSent =
    decision.by.id === user &&
    (attempt?.verb === "approve"
      ? state === "approved" && (attempt.arguments ? isSame(attempt.arguments, proposal.arguments) : !isEdited)
      : attempt?.verb === "reject" && state === "rejected");
  return {
    state,
    isAsSent,
    sentence: `${named(decision.by, user)} ${state} ${tool}${isEdited ? " as edited" : ""}.`,
    details: [isEdited && edits(decision.proposed ?? {}, proposal.arguments ?? {}), h("p.soft", when(decision.at))],
  };
}
