// Missions that start by themselves.

import { call, every } from "../lib/api.js";
import { action, badge, empty, fill, h, heading, json, number, path, table, toast, when } from "../lib/dom.js";
import { code, destructive, go, growing, link, properties, section } from "../lib/parts.js";
import { labelOf } from "./record_form.js";
import { MISSED, OVERLAP, openScheduleForm } from "./schedule_form.js";

/** @import { Session, Visit } from "../lib/parts.js" */
/** @import { BriefScheduleReply, ScheduleChangeReply, ScheduleReply } from "../lib/types" */

/** @type {Record<string, string>} */
const REASONS = {
  overlap: "The run before had not ended",
  missed: "No server was running",
  paused: "It was paused",
  queue_full: "Too many runs were waiting",
  cycle: "It would have triggered itself",
  hop_limit: "Too long a chain of triggers",
};

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { parts: [id], session, signal }) {
  if (id) return showOne(root, id, session, signal);
  /** @param {BriefScheduleReply} each */
  const row = (each) => [
    link(each.title || each.schedule, "schedules", each.schedule),
    each.agent,
    trigger(each),
    badge(each.state),
    each.next.length > 0 && [h("span.cell-label", "Next "), zoned(each.next[0], each.zone)],
    each.last && [h("span.cell-label", "Last "), badge(each.last)],
  ];
  /** @param {BriefScheduleReply[]} all */
  const draw = (all) =>
    all.length
      ? table(["Schedule", "Agent", "Runs", "State", "Next run", "Last run"], all.map(row))
      : empty("No schedules yet. A schedule starts a mission for you: each morning, say, or when a webhook is called.");
  root.append(heading("Schedules", !session.read_only && action("New schedule", () => openScheduleForm(), "primary")));
  root.append(await growing("schedule_list", "schedules", {}, signal, draw));
}

/**
 * A time in the schedule's own zone, which it names.
 * @param {string} time
 * @param {string} timeZone
 */
function zoned(time, timeZone) {
  const [day, hour] = [
    { weekday: "short", year: "numeric", month: "short", day: "numeric" },
    { hour: "numeric", minute: "2-digit", timeZoneName: "short" },
  ];
  const options = /** @type {Intl.DateTimeFormatOptions} */ ({ ...day, ...hour, timeZone });
  return h(
    "time.schedule-time",
    { datetime: time, title: timeZone },
    new Date(time).toLocaleString(undefined, options),
  );
}

/** @param {BriefScheduleReply} schedule */
function trigger({ trigger: on, zone, when: words }) {
  if (on.at) return ["Once, ", zoned(on.at, zone)];
  if (on.subject) return ["On a message to ", code(on.subject)];
  if (on.path) return ["On a call to ", code(on.path)];
  return on.type === "cron" ? `${words} (${zone})` : words;
}

/**
 * @param {HTMLElement} root
 * @param {string} id
 * @param {Session} session
 * @param {AbortSignal} signal
 */
async function showOne(root, id, session, signal) {
  const [title, body] = [h("span"), h(".stack")];
  let [shown, drawn, latest] = [await call("schedule_get", { id }, signal), "", Promise.resolve()];
  /** @param {ScheduleReply} schedule */
  function draw(schedule) {
    shown = schedule;
    const now = JSON.stringify({ ...schedule, mission: null });
    if (now === drawn) return;
    drawn = now;
    fill(title, schedule.title || id, " ", badge(schedule.state));
    fill(toggle, schedule.state === "paused" ? "Resume" : "Pause");
    fill(body, details(schedule));
  }
  /**
   * One at a time, so that a slow reading cannot undo on screen what a button just did.
   * @param {"schedule_get" | "schedule_pause" | "schedule_resume" | "schedule_run"} verb
   */
  function send(verb) {
    latest = Promise.allSettled([latest])
      .then(() => call(verb, { id }, signal))
      .then(draw);
    return latest;
  }
  const toggle = action("Pause", () => send(shown.state === "paused" ? "schedule_resume" : "schedule_pause"));
  const acts = [
    action("Run now", () => send("schedule_run").then(() => toast("A run is queued.")), "primary"),
    action("Edit", () => openScheduleForm(shown)),
    toggle,
    destructive("Delete", `${id} will not run again. Its missions stay.`, () =>
      call("schedule_remove", { id }).then(() => go(path("schedules"))),
    ),
  ];
  draw(shown);
  root.append(link("← Schedules", "schedules"), heading(title, !session.read_only && acts), body);
  await every(1000, signal, () => send("schedule_get"));
}

/** @param {ScheduleReply} schedule */
function details(schedule) {
  const facts = {
    Agent: link(schedule.agent, "agents", schedule.agent),
    Objective: h("p.text", schedule.objective),
    Inputs: schedule.inputs && json(schedule.inputs),
    Limits: Object.entries(schedule.limits ?? {})
      .map(([name, value]) => `${name} ${number(Number(value))}`)
      .join(" · "),
    Runs: trigger(schedule),
    "Next runs": schedule.next.length > 0 && schedule.next.map((time) => h("div", zoned(time, schedule.zone))),
    "If still running": OVERLAP[schedule.overlap],
    "After downtime": schedule.next.length > 0 && MISSED[schedule.missed],
    "Paused by": schedule.paused_by,
    "Failures in a row": schedule.failures,
  };
  const runs = schedule.history.map(({ at, outcome, mission, reason, count }) => [
    zoned(at, schedule.zone),
    [badge(outcome), count > 1 && ` × ${count}`],
    mission && (outcome === "queued" ? mission : link(mission, "missions", mission)),
    reason && ((outcome === "skipped" && REASONS[reason]) || reason),
  ]);
  return [
    h(".card", properties(facts)),
    schedule.changes.length > 0 && section("Changes", h("ol.trail", schedule.changes.map(change))),
    h("h2", "History"),
    runs.length ? table(["Due", "Outcome", "Mission", "Reason"], runs) : empty("It has not run yet."),
  ];
}

/** @param {ScheduleChangeReply} change */
const change = ({ at, fields }) =>
  h(
    "li.by-person.schedule-change",
    h("p.soft", when(at)),
    fields.map(({ field, before, after }) =>
      h("p.text", h("b", labelOf(field), ": "), before && [h("del", before), " → "], h("ins", after || "none")),
    ),
  );
