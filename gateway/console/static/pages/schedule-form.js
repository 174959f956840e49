// Adding a schedule.

import { call } from "../lib/api.js";
import { clock, dialog, field, form, h, path } from "../lib/dom.js";
import { code, everyItem, filled, go, properties, select } from "../lib/parts.js";
import { parseJson } from "./mission_start.js";

const TRIGGERS = {
  daily: ["Daily", "9am"],
  weekly: ["Weekly", "mon,thu 18:30"],
  every: ["At an interval", "2 hours"],
  at: ["Once", "tomorrow 9am"],
  cron: ["By cron", "30 2 * * mon-fri"],
  after_agent: ["After an agent", "The agent's name"],
  after_schedule: ["After a schedule", "The schedule's name"],
  subject: ["On a message", "The subject's name"],
  webhook: ["On a webhook", ""],
};

export async function addSchedule() {
  const agents = await everyItem("agents", "agents", {});
  if (!agents.length) throw new Error("There is no agent that you may use.");
  const kind = select(
    "kind",
    Object.entries(TRIGGERS).map(([name, [label]]) => [name, label]),
  );
  const moment = h("input", { name: "moment", required: true, placeholder: TRIGGERS.daily[1] });
  kind.addEventListener("change", () =>
    Object.assign(moment, { placeholder: TRIGGERS[kind.value][1], disabled: kind.value === "webhook" }),
  );
  const zone = h("input", { name: "zone", value: clock.zone });
  dialog("New schedule", () =>
    form(
      submit,
      h(
        ".fields",
        field("Name", h("input", { name: "id", required: true, autofocus: true, placeholder: "morning-brief" })),
        field(
          "Agent",
          select(
            "agent",
            agents.map((agent) => agent.name),
          ),
        ),
      ),
      field("Objective", h("textarea", { name: "objective", rows: 3, required: true })),
      h(".fields", field("Runs", kind), field("When", moment), field("Time zone", zone)),
      h("details", h("summary.soft", "Inputs"), field("As a JSON object", h("textarea", { name: "inputs", rows: 3 }))),
      h(".row", h("button.primary", "Add")),
    ),
  );
}

async function submit({ kind, moment, inputs, ...fields }) {
  const added = await call(
    "schedule_add",
    filled({ ...fields, [kind]: moment ?? true, inputs: inputs.trim() && parseJson(inputs, "The text under Inputs") }),
  );
  const open = () => go(path("schedules", added.schedule));
  if (!added.secret) return open();
  const facts = properties({ Address: code(location.origin + added.trigger.path), Secret: code(added.secret) });
  dialog("The webhook's secret", () => [h("p", "Copy it now. It is shown only once."), facts]).addEventListener(
    "close",
    open,
  );
}
