// Missions that start by themselves.

import { call, every } from "../lib/api.js";
import { action, badge, empty, fill, h, heading, json, path, table, toast, when } from "../lib/dom.js";
import { code, destructive, go, growing, link, properties } from "../lib/parts.js";
import { addSchedule } from "./schedule-form.js";

const UNITS = Object.entries({ day: 86_400, hour: 3600, minute: 60, second: 1 });

export async function show(root, { parts: [id], session, signal }) {
  if (id) return showOne(root, id, signal);
  const row = (each) => [
    link(each.title || each.schedule, "schedules", each.schedule),
    each.agent,
    trigger(each),
    badge(each.state),
    when(each.next[0]),
    each.last && badge(each.last),
  ];
  const draw = (all) =>
    all.length
      ? table(["Schedule", "Agent", "Runs", "State", "Next run", "Last run"], all.map(row))
      : empty("No schedules yet. A schedule starts a mission for you: each morning, say, or when a webhook is called.");
  root.append(heading("Schedules", !session.read_only && action("New schedule", addSchedule, "primary")));
  root.append(await growing("schedule_list", "schedules", {}, signal, draw));
}

function trigger({ trigger: on, zone }) {
  if (on.type === "once") return ["Once, ", when(on.at)];
  if (on.type === "subject") return ["On a message to ", code(on.subject)];
  if (on.type === "webhook") return ["On a call to ", code(on.path)];
  if (on.type === "end") return `After ${on.mission || on.agent || on.schedule} has ${on.states.join(" or ")}`;
  if (on.type === "cron") {
    const [, minute, hour] = on.expression.match(/^(\d+) (\d+) \* \* \*$/) ?? [];
    return [hour ? `Daily at ${hour}:${minute.padStart(2, "0")}` : code(on.expression), ` (${zone})`];
  }
  const [unit, size] = UNITS.find(([, size]) => on.seconds % size === 0);
  return on.seconds === size ? `Every ${unit}` : `Every ${on.seconds / size} ${unit}s`;
}

async function showOne(root, id, signal) {
  const [state, body] = [h("span"), h(".stack")];
  let shown, latest;
  function draw({ mission, ...schedule }) {
    if (JSON.stringify(schedule) === JSON.stringify(shown)) return;
    shown = schedule;
    fill(state, badge(schedule.state));
    fill(toggle, schedule.state === "paused" ? "Resume" : "Pause");
    fill(body, details(schedule));
  }
  // One at a time, so that a slow reading cannot undo on screen what a button just did.
  const send = (verb) =>
    (latest = Promise.allSettled([latest])
      .then(() => call(`schedule_${verb}`, { id }, signal))
      .then(draw));
  const toggle = action("Pause", () => send(shown.state === "paused" ? "resume" : "pause"));
  const runNow = action("Run now", () => send("run").then(() => toast("A run is queued.")), "primary");
  const remove = destructive("Delete", `${id} will not run again. Its missions stay.`, () =>
    call("schedule_remove", { id }).then(() => go(path("schedules"))),
  );
  await send("get");
  root.append(link("← Schedules", "schedules"), heading([shown.title || id, " ", state], runNow, toggle, remove), body);
  await every(1000, signal, () => send("get"));
}

function details(schedule) {
  const facts = {
    Agent: link(schedule.agent, "agents", schedule.agent),
    Objective: h("p.text", schedule.objective),
    Inputs: schedule.inputs && json(schedule.inputs),
    Runs: trigger(schedule),
    "Next runs": schedule.next.length > 0 && schedule.next.map((time) => h("div", when(time))),
    "Paused by": schedule.paused_by,
    "Failures in a row": schedule.failures,
  };
  const runs = schedule.history.map(({ at, outcome, mission, reason, count }) => [
    when(at),
    [badge(outcome), count > 1 && ` × ${count}`],
    mission && (outcome === "queued" ? mission : link(mission, "missions", mission)),
    reason,
  ]);
  return [
    h(".card", properties(facts)),
    h("h2", "History"),
    runs.length ? table(["Due", "Outcome", "Mission", "Reason"], runs) : empty("It has not run yet."),
  ];
}
