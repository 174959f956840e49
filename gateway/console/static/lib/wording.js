// An event of the log in words.

import { number } from "./dom.js";

/** @import { ActorReply, EventReply } from "./types" */

/** @type {Record<string, (event: EventReply) => string>} A test checks that each type is here. */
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
  agent_changed: () => "went on with a changed definition of the agent",
  task_handed_over: (event) => `handed the mission to worker ${event.worker}, under a grant`,
  grant_lacking: () => "found no grant, and waits for the owner's device",
  task_taken_over: () => "took the task over on a device",
  task_queued: (event) => `queued the task behind mission ${event.behind}`,
  task_dequeued: () => "stopped waiting",
  follower_noted: (event) => `noted that mission ${event.follower} waits for this one`,
  history_recalled: () => "recalled the conversation so far",
  usage_reported: (event) => `reported ${number(event.tokens)} tokens`,
  peers_listed: () => "looked up the agents that it may work with",
  history_shortened: () => "shortened the history to fit the model",
  output_refused: (event) => `refused the answer for its ${event.citations ? "citations" : "form"}`,
  outcome_unknown: (event) => `asked whether ${event.tool} took effect`,
  outcome_settled: (event) => `settled ${event.tool} as “${event.verdict.replaceAll("_", " ")}”`,
  damage_found: (event) => `found damage in task ${event.target_task}`,
  mission_removed: () => "removed the mission",
  prompt_written: (event) => `wrote the prompt of step ${event.step}`,
};

export const COMMON_TYPES = Object.keys(DEEDS);
/** @param {ActorReply} actor */
export const actorName = (actor) => actor.name || actor.id.split("@")[0] || actor.kind;
/** @param {EventReply} event */
export const deed = (event) => DEEDS[event.type]?.(event) ?? `recorded: ${event.type.replaceAll("_", " ")}`;

/**
 * @param {EventReply} event
 * @returns {string}
 */
export function excerpt({ content, unreadable }) {
  if (!content) return unreadable ?? "Its content cannot be opened here.";
  return (
    content.objective || content.error || content.feedback || content.rationale || content.text || content.reason || ""
  );
}
