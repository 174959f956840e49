// The list of missions, below the form that starts one. With an id, that mission.

import { call, every } from "../lib/api.js";
import { action, badge, empty, fill, h, heading, number, path, problem, when } from "../lib/dom.js";
import { keyed } from "../lib/keyed.js";
import { isSealed } from "../lib/parts.js";
import { showMission } from "./mission.js";
import { missionPath, startForm } from "./mission_start.js";

const STATES = [
  "submitted",
  "working",
  "input_required",
  "auth_required",
  "completed",
  "failed",
  "canceled",
  "rejected",
];
const PAGE = 25;

export async function show(root, visit) {
  if (visit.parts[0]) return showMission(root, visit);
  fill(root, heading("Missions"));
  const { agents } = await call("agents", {}, visit.signal);
  if (!isSealed(visit.session))
    root.append(agents.length ? startForm(agents) : empty("There is no agent that you may use."));
  await showList(root, agents, visit);
}

async function showList(root, agents, { query, signal }) {
  const rows = h(".card.mission-list", { hidden: true });
  const note = h("div");
  const showRows = keyed(rows, (mission) => `${mission.user}/${mission.id}`, row);
  let cursors = [];
  let next = null;
  let asked = 0;

  async function load() {
    const mine = ++asked;
    const filters = { state: query.get("state"), agent: query.get("agent") };
    const page = await call("list", { ...filters, limit: PAGE, after: cursors.at(-1) }, signal);
    if (mine !== asked) return;
    showRows(page.missions);
    next = page.next;
    [rows.hidden, newer.hidden, older.hidden] = [!page.missions.length, !cursors.length, !next];
    const isFiltered = filters.state || filters.agent;
    fill(
      note,
      rows.hidden &&
        empty(isFiltered ? "No mission fits these filters." : "No missions yet. Those you start appear here."),
    );
  }

  function filter(name, label, all, values) {
    const options = values.map((value) =>
      h("option", { value, selected: value === query.get(name) }, name === "state" ? value.replace("_", " ") : value),
    );
    function onchange({ target }) {
      target.value ? query.set(name, target.value) : query.delete(name);
      history.replaceState(null, "", `${path("missions")}?${query}`);
      turnTo([]).catch((error) => fill(note, problem(error)));
    }
    return h("select", { "aria-label": label, onchange }, h("option", { value: "" }, all), options);
  }

  function turnTo(place) {
    cursors = place;
    return load();
  }

  const toFirstRow = () => rows.firstChild?.focus();
  const newer = action("Newer", () => turnTo(cursors.slice(0, -1)).then(toFirstRow));
  const older = action("Older", () => turnTo([...cursors, next]).then(toFirstRow));
  newer.hidden = older.hidden = true;
  const filters = [
    filter("state", "Filter by state", "Any state", STATES),
    filter(
      "agent",
      "Filter by agent",
      "Any agent",
      agents.map((agent) => agent.name),
    ),
  ];
  root.append(h(".row.spread", h("h2", "Recent"), h(".row", filters)), rows, note, h(".row", newer, older));
  await every(3000, signal, load);
}

function row(first) {
  const element = h("a", { href: missionPath(first) });
  const update = (mission) =>
    fill(
      element,
      h("b", mission.title || mission.objective?.slice(0, 300) || mission.id),
      badge(mission.state),
      h("span.soft", `${mission.agent} · ${number(mission.usage.tokens)} tokens`),
      h("span.soft", when(mission.created)),
    );
  return { element, update };
}
