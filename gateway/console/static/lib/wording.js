// An event of the log in words.

import { number } from "./dom.js";

const DEEDS = {
  task_started: () => "started a task",
  task_claimed: (event) => `began work on worker ${event.worker}`,
  task_released: () => "put the task aside",
  task_ended: () => "ended the task",
  task_retried: () => "retried the mission",
  task_forked: (event) => `forked it from ${event.origin}, after step ${event.step}`,
  task_parked: () => "parked the task",
  task_delegated: (event) => `delegated to ${event.target_agent}`,
  delegation_ended: (event) => `took the outcome of task ${event.child}`,
  model_requested: (event) => `asked ${event.model || "the model"}, in step ${event.step}`,
  model_replied: ({ model, usage }) =>
    `got a reply from ${model}, for ${number(usage.input_tokens + usage.output_tokens)} tokens`,
  model_failed: (event) => `got no reply from ${event.model || "the model"}: ${event.error}`,
  calls_planned: (event) => `planned step ${event.step}`,
  call_proposed: (event) => `proposed ${event.tool}`,
  proposal_decided: (event) => `decided on ${event.tool}`,
  call_started: (event) => `called ${event.tool}`,
  call_finished: (event) => `got the result of ${event.tool}`,
  result_arrived_late: (event) => `got a late result of ${event.tool}${event.message ? `. ${event.message}` : ""}`,
  question_asked: () => "asked a question",
  question_answered: () => "answered a question",
  guardrail_ruled: (event) => `checked the guardrail ${event.guardrail}`,
  budget_exhausted: () => "ran out of budget",
  budget_raised: () => "raised the budget",
  mission_erased: () => "erased the mission",
};

/** The types that are shown by name alone. A test checks that each type is here or in DEEDS. */
export const UNWORDED_TYPES = [
  "agent_changed",
  "task_handed_over",
  "grant_lacking",
  "task_taken_over",
  "task_queued",
  "task_dequeued",
  "follower_noted",
  "history_recalled",
  "usage_reported",
  "peers_listed",
  "history_shortened",
  "output_refused",
  "outcome_unknown",
  "outcome_settled",
  "damage_found",
  "mission_removed",
  "prompt_written",
];
export const COMMON_TYPES = Object.keys(DEEDS);
export const actorName = (actor) => actor.name || actor.id.split("@")[0] || actor.kind;
export const deed = (event) => DEEDS[event.type]?.(event) ?? `recorded: ${event.type.replaceAll("_", " ")}`;

export function excerpt({ content, unreadable }) {
  if (!content) return unreadable ?? "Its content cannot be opened here.";
  return (
    content.objective || content.error || content.feedback || content.rationale || content.text || content.reason || ""
  );
}
