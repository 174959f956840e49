// When each model request, call and wait of a mission took place, and what it cost; and all its events in words.

import { badge, clock, empty, fill, h, json, number } from "../lib/dom.js";
import { currencyNote, money } from "../lib/money.js";
import { actorName, deed, excerpt } from "../lib/wording.js";
import { FINAL, wentWell } from "./mission_progress.js";

/** @import { EventReply, Mission } from "../lib/types" */
/**
 * @typedef {{task: string, who: string, label: string, kind: "model" | "call" | "wait", from: number, to?: number,
 *   outcome?: string, model?: string, tokens?: number, cost?: number}} Span
 */

/** @param {number} ms */
function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 90_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 5_400_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${(ms / 3_600_000).toFixed(1)} h` : `${(ms / 86_400_000).toFixed(1)} days`;
}

/** @param {EventReply[]} events */
function spansOf(events) {
  /** @type {Span[]} */
  const spans = [];
  /** @type {Map<string, Span>} */
  const open = new Map();
  /** @type {Map<string, string>} */
  const parts = new Map();
  for (const event of events) {
    const { type, task } = event;
    const [time, tool] = [Date.parse(event.time), event.tool?.replace(/^node:/, "")];
    /** @type {(key: string, more?: Partial<Span>) => void} */
    const end = (key, more) => {
      Object.assign(open.get(`${task} ${key}`) ?? {}, { to: time }, more);
      open.delete(`${task} ${key}`);
    };
    /** @type {(key: string, kind: Span["kind"], label: string) => void} */
    const begin = (key, kind, label) => {
      end(key);
      const span = { task, who: parts.get(task) ?? event.agent, label, kind, from: time };
      spans.push(span);
      open.set(`${task} ${key}`, span);
    };
    if (type === "task_started" && event.part) parts.set(task, event.part);
    else if (type === "model_requested") begin("model", "model", parts.has(task) ? "Model" : `Step ${event.step}`);
    else if (type === "model_replied" || type === "model_failed") {
      if (!open.has(`${task} model`)) begin("model", "model", `Step ${event.step}`);
      const tokens = event.usage ? event.usage.input_tokens + event.usage.output_tokens : event.charged;
      end("model", { tokens, cost: event.cost, model: event.model, outcome: event.error });
    } else if (type === "usage_reported") {
      begin("usage", "model", "Reported by the agent");
      end("usage", { tokens: event.tokens });
    } else if (type === "call_started") begin(event.call, "call", tool);
    else if (type === "call_finished" || type === "result_arrived_late") end(event.call, { outcome: event.outcome });
    else if (type === "call_proposed") begin(event.proposal, "wait", `Approval of ${tool}`);
    else if (type === "proposal_decided")
      end(event.proposal, { outcome: event.state === "approved" ? "" : event.state });
    else if (type === "task_queued") begin("queue", "wait", "An earlier mission");
    else if (type === "task_dequeued") end("queue");
    else if (type === "question_answered" || type === "outcome_settled" || type === "budget_raised")
      end(event.question);
    else if (event.question) begin(event.question, "wait", type === "budget_exhausted" ? "A top-up" : "An answer");
    else if (type === "task_ended") for (const span of open.values()) if (span.task === task) span.to ??= time;
  }
  return spans.sort((a, b) => a.from - b.from);
}

/**
 * @param {EventReply[]} events
 * @param {Mission} mission
 */
export function timeline(events, mission) {
  const spans = spansOf(events);
  if (!spans.length) return empty("No model or tool has been called.");
  const start = Date.parse(mission.created);
  const last = spans.reduce((most, span) => Math.max(most, span.to ?? span.from), Date.parse(mission.updated));
  const whole = Math.max((FINAL.includes(mission.state) ? last : Math.max(last, Date.now())) - start, 1);
  /** @param {number} ms */
  const share = (ms) => `${Math.max(0, (100 * ms) / whole)}%`;
  /** @param {"tokens" | "cost"} name */
  const total = (name) => spans.reduce((sum, span) => sum + (span[name] ?? 0), 0);
  const isPriced = total("cost") > 0;
  const rows = spans.map(({ who, label, kind, from, to, outcome, model, tokens, cost }) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        h("span.soft", who, " "),
        kind === "call"
          ? h("code", label)
          : kind === "wait"
            ? `Waiting: ${label[0].toLowerCase()}${label.slice(1)}`
            : label,
        model && h("span.soft", ` ${model}`),
        outcome && !wentWell(outcome) && [" ", badge("failed", outcome.replaceAll("_", " "))],
      ),
      h(
        "td.track",
        { title: `Began after ${duration(Math.max(from - start, 0))}` },
        h(
          "div",
          h(`span.span.${kind}`, { style: { left: share(from - start), width: share((to ?? start + whole) - from) } }),
        ),
      ),
      h("td", to === undefined ? "open" : duration(to - from)),
      h("td", tokens !== undefined && number(tokens)),
      isPriced && h("td", cost !== undefined && money(cost)),
    ),
  );
  const titles = ["What", "When", "Took", "Tokens", ...(isPriced ? ["Cost"] : [])];
  return [
    h(
      "table.timeline",
      h(
        "thead",
        h(
          "tr",
          titles.map((title) => h(title === "When" ? "th.track" : "th", { scope: "col" }, title)),
        ),
      ),
      h("tbody", rows),
      h(
        "tfoot",
        h(
          "tr",
          h("th", { scope: "row" }, "In all"),
          h("td.track"),
          h("td", duration(whole)),
          h("td", number(total("tokens"))),
          isPriced && h("td", money(total("cost"))),
        ),
      ),
    ),
    h("p.soft", isPriced ? currencyNote() : "No cost was recorded for these steps."),
  ];
}

/**
 * One event in words. It opens to all its fields.
 * @param {EventReply} event
 */
export function eventRow(event) {
  const time = new Date(event.time).toLocaleString(undefined, {
    dateStyle: "short",
    timeStyle: "medium",
    timeZone: clock.zone,
  });
  const fields = h("div");
  const { cursor: _, ...shown } = event;
  return h(
    "details.event",
    { "data-type": event.type, ontoggle: () => fill(fields, json(shown)) },
    h(
      "summary",
      h("time.soft", { datetime: event.time }, time),
      h("span", h("b", actorName(event.actor)), ` ${deed(event)}`),
      h("span.soft.brief", event.content && excerpt(event).slice(0, 200)),
    ),
    fields,
  );
}
