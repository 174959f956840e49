// One mission, as it happens.

import { call, every, follow } from "../lib/api.js";
import { badge, fill, h, number, path, when } from "../lib/dom.js";
import { drawWorkflow } from "../lib/graph.js";
import { isSealed } from "../lib/parts.js";
import { decisions } from "./decisions.js";
import { actionsFor } from "./mission_actions.js";
import { Progress } from "./mission_progress.js";
import { outcome } from "./mission_result.js";
import { followUpForm, missionPath } from "./mission_start.js";
import { Tree } from "./mission_tree.js";

const TITLE_CHARS = 140;

export async function showMission(root, { parts, query, session, signal }) {
  const target = { id: parts[0], owner: query.get("owner") || session.user };
  const first = await call("get", target, signal);
  const isOwn = first.user === session.user;
  const isReadable = !isSealed(session, first.user);
  const [facts, actions, result, budget, graph] = [
    part(".row.soft"),
    part(".row"),
    part(".stack"),
    part(".budget"),
    part(".card.stack"),
  ];
  const waiting = decisions(session);
  const tree = new Tree(target, isOwn, isReadable);
  const progress = new Progress();
  const title = first.title || first.objective || first.id;
  const isShort = title.length <= TITLE_CHARS;
  const header = h(
    ".stack.mission-head",
    h("a.soft", { href: path("missions") }, "← Missions"),
    h("h1", isShort ? title : `${title.slice(0, TITLE_CHARS)}…`),
  );
  header.append(h(".row.spread", facts.element, actions.element));

  function showWaiting(mission) {
    const open = [...mission.proposals.filter((each) => each.state === "pending"), ...mission.questions];
    waiting.show(open.map((item) => ({ ...item, mission: mission.id, owner: mission.user })));
    facts.show(mission.state, () => factsOf(mission, isOwn));
  }

  showWaiting(first);
  if (first.restricted) {
    fill(root, header, h("p.soft", "You see only what is yours to decide."), waiting.element);
    const nothingLeft = (error) =>
      error.code === "not_found" ? { ...first, proposals: [], questions: [] } : Promise.reject(error);
    return every(2500, signal, async () => showWaiting(await call("get", target, signal).catch(nothingLeft)));
  }

  let [latest, drawing] = [first, null];
  function update(mission = latest) {
    showWaiting((latest = mission));
    tree.onMission(mission);
    actions.show(mission.state, () => actionsFor(mission, session));
    result.show([mission.result, mission.error, mission.erased, mission.double_writes], () => outcome(mission));
    budget.show([mission.usage, progress.limits], () => meters(mission.usage, progress.limits));
    const states = progress.nodeStates(mission.state);
    if (drawing) graph.show(states, () => [h("h2", "Workflow"), drawWorkflow(drawing, states)]);
  }

  const objective = (first.title || !isShort) && h("details", h("summary", "Objective"), h("p.text", first.objective));
  const activity = h(".card.stack", h(".row.spread", h("h2", "Activity"), budget.element), tree.element);
  fill(
    root,
    header,
    objective,
    waiting.element,
    result.element,
    graph.element,
    activity,
    isOwn && isReadable && first.conversation && followUpForm(first),
  );
  update();

  async function findWorkflow() {
    drawing = (await call("agents", {}, signal)).agents.find((agent) => agent.name === first.agent)?.workflow;
    update();
  }
  let isDue = false;
  function take(kind, data) {
    if (kind === "mission") return update(data);
    if (kind === "text") return tree.onText(data);
    tree.onEvent(data);
    progress.onEvent(data);
    if (!isDue) requestAnimationFrame(() => ((isDue = false), update()));
    isDue = true;
  }
  await Promise.all([follow(target, signal, take), findWorkflow()]);
}

/** Drawn again only when what it shows has changed, and hidden while it is empty. */
function part(tag) {
  const element = h(tag, { hidden: true });
  let shown;
  function show(value, draw) {
    if (shown !== (shown = JSON.stringify(value))) element.hidden = !fill(element, draw()).hasChildNodes();
  }
  return { element, show };
}

function factsOf({ id, agent, user, state, created, forked_from: origin }, isOwn) {
  return [
    h("span", { role: "status" }, badge(state)),
    h("span", isOwn ? agent : `${agent}, for ${user}`),
    when(created),
    h("code", id),
    origin && h("a", { href: missionPath({ id: origin.id, user }) }, `forked after step ${origin.step}`),
  ];
}

function meters(usage, limits) {
  const meter = (used, most, unit) =>
    h(
      "label.row.soft",
      `${number(used)}${most ? ` of ${number(most)}` : ""} ${unit}`,
      most ? h("progress", { value: used, max: most }) : null,
    );
  return [
    meter(usage.tokens, limits.tokens, "tokens"),
    (usage.cost > 0 || limits.cost > 0) && meter(usage.cost, limits.cost, "cost"),
  ];
}
