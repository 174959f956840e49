// Adding and editing a schedule.

import { call, exactly } from "../lib/api.js";
import { clock, dialog, field, fill, form, h, path } from "../lib/dom.js";
import { numberBox, readNumber } from "../lib/numbers.js";
import { code, everyItem, go, properties, select, tick } from "../lib/parts.js";

/** @import { AddedScheduleReply, ScheduleReply, TriggerReply } from "../lib/types" */
/** @typedef {Record<string, string>} Typed */

/**
 * By the request's field: the choice's label, and its input's label, type and example.
 * @type {Record<string, string[]>}
 */
const TRIGGERS = {
  daily: ["Daily", "At", "text", "9am"],
  weekly: ["Weekly", "On", "text", "mon,thu 18:30"],
  every: ["At an interval", "Every", "text", "2 hours"],
  at: ["Once", "At", "datetime-local"],
  cron: ["By cron", "Expression", "text", "30 2 * * mon-fri"],
  after_agent: ["After an agent", "The agent's name", "text"],
  after_schedule: ["After a schedule", "The schedule's name", "text"],
  after_mission: ["After a mission", "The mission's id", "text"],
  subject: ["On a message", "The subject's name", "text"],
  webhook: ["On a webhook"],
};
const SIGNATURES = { standard: "Standard Webhooks", github: "GitHub", stripe: "Stripe", slack: "Slack" };
const TIMED = ["daily", "weekly", "every", "at", "cron"];
/** @type {NonNullable<TriggerReply["states"]>} */
const ENDS = ["completed", "failed", "canceled", "rejected"];
const LIMITS = { tokens: "Tokens", cost: "Cost", seconds: "Seconds", steps: "Steps" };
export const OVERLAP = { skip: "Skip the new run", queue: "Queue the new run", allow: "Run both" };
export const MISSED = { once: "Make up the latest run", all: "Make up the latest 20 runs", skip: "Make up no run" };

/**
 * A schedule's trigger as it would be typed.
 * @param {ScheduleReply} schedule
 */
function asTyped({ trigger: on, when }) {
  if (on.at) return ["at", on.at.slice(0, 16)];
  if (on.seconds) return ["every", when.replace(/^Every (?=\d)/, "").replace("Every", "1")];
  if (on.subject) return ["subject", on.subject.slice(on.subject.lastIndexOf(".") + 1)];
  if (on.agent) return ["after_agent", on.agent];
  if (on.schedule) return ["after_schedule", on.schedule];
  if (on.mission) return ["after_mission", on.mission];
  if (!on.expression) return ["webhook", ""];
  const [, minute, hour, days] = on.expression.match(/^(\d+) (\d+) \* \* (\*|[a-z,]+)$/) ?? [];
  if (!days) return ["cron", on.expression];
  const time = `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  return days === "*" ? ["daily", time] : ["weekly", `${days} ${time}`];
}

/** @param {ScheduleReply} [old] The schedule to edit. */
export async function openScheduleForm(old) {
  const names = (await everyItem("agents", "agents", {})).map((agent) => agent.name);
  if (!names.length) throw new Error("There is no agent that you may use.");
  /** @type {(name: string, rows: number, value: string, required?: boolean) => HTMLElement} */
  const area = (name, rows, value, required) => Object.assign(h("textarea", { name, rows, required }), { value });
  /** @type {Record<string, unknown>} */
  const limits = { ...old?.limits };
  const overlap = select("overlap", Object.entries(OVERLAP), old?.overlap);
  const element = form(
    async (typed) => finish(await (old ? edit(old, before, typed) : add(typed))),
    h(
      ".fields",
      !old && field("Name", h("input", { name: "id", required: true, autofocus: true, placeholder: "morning-brief" })),
      field("Agent", select("agent", [...new Set(old ? [...names, old.agent] : names)], old?.agent)),
      field("Title of each run", h("input", { name: "title", value: old?.title })),
    ),
    field("Objective", area("objective", 3, old?.objective ?? "", true)),
    triggerFields(old, overlap),
    h(
      "details",
      h("summary.soft", "Inputs, limits and rules"),
      h(
        ".stack",
        field("Inputs, as a JSON object", area("inputs", 3, old?.inputs ? JSON.stringify(old.inputs, null, 2) : "")),
        h(
          ".fields",
          field("If the last run has not ended", overlap),
          field("After downtime", select("missed", Object.entries(MISSED), old?.missed)),
          Object.entries(LIMITS).map(([name, label]) =>
            field(`${label} of a run, at most`, numberBox({ name, value: String(limits[name] ?? "") })),
          ),
        ),
      ),
    ),
    h(".row", h("button.primary", old ? "Save" : "Add")),
  );
  element.dataset.draft = `schedule:${old?.schedule ?? ""}`;
  element.classList.add("schedule-form");
  const before = /** @type {Typed} */ (Object.fromEntries(new FormData(element)));
  dialog(old ? `Edit ${old.schedule}` : "New schedule", () => element);
}

/**
 * @param {ScheduleReply | undefined} old
 * @param {HTMLSelectElement} overlap
 */
function triggerFields(old, overlap) {
  const [first, text] = old ? asTyped(old) : ["daily", ""];
  const kind = select(
    "kind",
    Object.entries(TRIGGERS).map(([name, [label]]) => [name, label]),
    first,
  );
  const moment = h("div");
  const zone = h("input", { name: "zone", value: old?.zone ?? clock.zone, list: "zones", required: true });
  const zones = h(
    "datalist",
    { id: "zones" },
    Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
  );
  const states = old?.trigger.states ?? ["completed"];
  const ends = h(
    "fieldset.ticks",
    h("legend", "When it ends as"),
    ENDS.map((end) => tick(end, end, states.includes(end))),
  );
  const signing = h(
    ".fields",
    field("Signature", select("signature", Object.entries(SIGNATURES), old?.trigger.signature)),
    field("The sender's secret, if it has one", h("input", { name: "secret", type: "password", autocomplete: "off" })),
  );
  const usual = () => (TIMED.includes(kind.value) ? "skip" : "queue");
  let usualBefore = usual();
  function draw() {
    const [, label, type, placeholder] = TRIGGERS[kind.value];
    const value = kind.value === first ? text : "";
    fill(moment, type && field(label, h("input", { name: "moment", type, required: true, placeholder, value })));
    moment.hidden = !type;
    ends.hidden = !kind.value.startsWith("after_");
    signing.hidden = kind.value !== "webhook";
    if (overlap.value === usualBefore) overlap.value = usual();
    usualBefore = usual();
  }
  kind.addEventListener("change", draw);
  draw();
  return [h(".fields", field("Runs", kind), moment, field("Time zone", zone)), zones, ends, signing];
}

/** @param {Typed} typed */
function triggerOf(typed) {
  const states = typed.kind.startsWith("after_") ? ENDS.filter((end) => end in typed) : undefined;
  if (states?.length === 0) throw new Error("Choose at least one way for it to end.");
  const signing = typed.kind === "webhook" && { signature: typed.signature, secret: typed.secret || undefined };
  return /** @type {object} */ ({ [typed.kind]: typed.moment ?? true, states, ...signing });
}

/**
 * @param {Typed} typed
 * @param {Record<string, any>} [others] The limits so far.
 */
function limitsOf(typed, others = {}) {
  const changed = Object.keys(LIMITS).filter((name) => typed[name] !== String(others[name]));
  const limits = {
    ...others,
    ...Object.fromEntries(changed.map((name) => [name, typed[name] && readNumber(typed[name])])),
  };
  return Object.fromEntries(Object.entries(limits).filter(([, value]) => ["number", "bigint"].includes(typeof value)));
}

/** @param {Typed} typed */
function inputsOf({ inputs }) {
  try {
    const parsed = exactly(inputs.trim() || "{}");
    if (parsed?.constructor === Object) return parsed;
  } catch {}
  throw new Error('The inputs must be a JSON object, such as {"account": 12}.');
}

/** @param {Typed} typed */
function add(typed) {
  const { id, agent, objective, title, zone } = typed;
  const [inputs, limits] = [inputsOf(typed), limitsOf(typed)].map((each) => (Object.keys(each).length ? each : null));
  const rules = /** @type {Pick<ScheduleReply, "overlap" | "missed">} */ ({
    overlap: typed.overlap,
    missed: typed.missed,
  });
  return call("schedule_add", {
    id: id.trim(),
    agent,
    objective,
    title,
    zone,
    inputs,
    limits,
    ...rules,
    ...triggerOf(typed),
  });
}

/**
 * Sends only what was changed here, so that an edit made meanwhile to another field stays.
 * @param {ScheduleReply} old
 * @param {Typed} before
 * @param {Typed} typed
 */
function edit(old, before, typed) {
  /** @param {string[]} names */
  const isChanged = (...names) => names.some((name) => typed[name] !== before[name]);
  const plain = ["agent", "objective", "title", "zone", "missed"].filter((name) => isChanged(name));
  return call("schedule_edit", {
    id: old.schedule,
    ...Object.fromEntries(plain.map((name) => [name, typed[name]])),
    ...(isChanged("overlap", "kind") && { overlap: /** @type {ScheduleReply["overlap"]} */ (typed.overlap) }),
    // The time of a single run is read in the zone beside it.
    ...((isChanged("kind", "moment", "signature", "secret", ...ENDS) || (typed.kind === "at" && isChanged("zone"))) &&
      triggerOf(typed)),
    ...(isChanged("inputs") && { inputs: inputsOf(typed) }),
    ...(isChanged(...Object.keys(LIMITS)) && { limits: limitsOf(typed, old.limits ?? {}) }),
  });
}

/** @param {AddedScheduleReply} schedule */
function finish({ schedule, secret, trigger }) {
  const open = () => go(path("schedules", schedule));
  if (!secret) return open();
  const facts = properties({ Address: code(location.origin + trigger.path), Secret: code(secret) });
  dialog("The webhook's secret", () => [h("p", "Copy it now. It is shown only once."), facts]).addEventListener(
    "close",
    open,
  );
}
