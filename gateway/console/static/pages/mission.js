// One mission, as it happens.

import { call, every, follow, pause, whole } from "../lib/api.js";
import { badge, fill, h, json, number, path, problem, when } from "../lib/dom.js";
import { storedFiles } from "../lib/files.js";
import { drawWorkflow } from "../lib/graph.js";
import { money } from "../lib/money.js";
import { address, isSealed } from "../lib/parts.js";
import { decisions } from "./decisions.js";
import { actionsFor, whoMayFund } from "./mission_actions.js";
import { comparison, forkList, forkPlace } from "./mission_compare.js";
import { FINAL, Progress } from "./mission_progress.js";
import { outcome } from "./mission_result.js";
import { conversationPath, followUpForm, missionPath } from "./mission_start.js";
import { eventRow, timeline } from "./mission_timeline.js";
import { Tree } from "./mission_tree.js";
import { isUndone } from "./mission_undo.js";

/** @import { AgentReply, EventReply, ForksReply, FundingReply, Mission, RestrictedMission, UndoActionReply } from "../lib/types" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Target } from "./mission_progress.js" */

const TITLE_CHARS = 140;
const LOOK_MS = 2500;

/**
 * @param {HTMLElement} root
 * @param {import("../lib/parts.js").Visit} visit
 */
export async function showMission(root, visit) {
  const { parts, query, session, signal } = visit;
  const target = { id: parts[0], owner: query.get("owner") || session.user };
  /** @type {Mission | RestrictedMission} */
  const first = await call("get", target, signal);
  if ("restricted" in first) return showRestricted(root, first, visit);

  const isOwn = first.user === session.user;
  const isReadable = !isSealed(session, first.user);
  const [facts, actions, result, budget] = [part(".row.soft"), part(".row"), part(".stack"), part(".budget")];
  const [graph, forks, given, funders] = [
    part(".card.stack"),
    part(".card.stack"),
    part(".card.stack"),
    part("p.soft"),
  ];
  const [times, compared, log] = [part(".stack"), part(".stack"), h(".events")];
  const [waiting, tree, progress] = [decisions(session), new Tree(target, isReadable), new Progress()];
  /** @type {EventReply[]} */
  const events = [];
  /** @type {{workflow?: AgentReply["workflow"], forks?: ForksReply, funding?: FundingReply, undo?: UndoActionReply[]}} */
  const found = {};
  let latest = first;

  const panels = { Steps: tree.element, Timeline: times.element, Events: log };
  const views = viewsOf(
    first.forked_from && isReadable && !first.erased ? { ...panels, Compare: compared.element } : panels,
    target,
    query,
    update,
  );
  const hasWritten = () => events.some((event) => event.type === "call_started" && event.effect !== "read");

  function update() {
    const mission = latest;
    const { state, usage } = mission;
    const points = (tree.points = (FINAL.includes(state) && found.forks?.points) || []);
    const options = { points, funding: found.funding, hasWritten: hasWritten(), onUndo: findUndone };
    const undone = found.undo?.filter(isUndone) ?? [];
    const undoing = undone.length > 0 && (undone.length === found.undo?.length ? "undone" : "partly undone");
    waiting.show(openItems(mission));
    tree.onMission(mission);
    tree.onUndone(undone);
    facts.show([state, undoing], () => factsOf(mission, isOwn, undoing));
    actions.show([state, options], () => actionsFor(mission, session, options));
    const { result: answer, error, erased, double_writes: doubled, outages, left_out: leftOut } = mission;
    result.show([answer, error, erased, doubled, outages, leftOut], () => outcome(mission));
    budget.show([usage, progress.limits], () => meters(usage, progress.limits));
    forks.show(found.forks?.forks, () => forkList(found.forks?.forks ?? [], mission.user));
    const lacking = mission.questions.some((each) => each.kind === "budget" && !each.yours) && found.funding;
    funders.show(lacking, () => lacking && whoMayFund(lacking));
    const assignment = events.find((event) => event.task === "t1" && event.content?.objective)?.content;
    given.show(
      [!!assignment, erased],
      () => assignment && !erased && inputsOf(assignment.inputs, assignment.files, target),
    );
    const [states, { workflow }] = [progress.nodeStates(mission), found];
    graph.show([states, !!workflow], () => workflow && [h("h2", "Workflow"), drawWorkflow(workflow, states)]);
    if (views.current === "Timeline") times.show([events.length, mission.updated], () => timeline(events, mission));
    if (views.current === "Events")
      for (const event of events.slice(log.childElementCount)) log.append(eventRow(event));
    if (views.current === "Compare") compare();
  }

  let comparedAt = "";
  async function compare() {
    const at = latest.updated;
    if (comparedAt === (comparedAt = at)) return;
    const shown = await whole("compare", target, signal).then((reply) => comparison(reply, first.user), problem);
    const isFirst = compared.element.hidden;
    if (comparedAt === at) compared.show(at, () => shown);
    if (isFirst) views.links.scrollIntoView();
  }

  /**
   * The page stands without any of these, so one that is refused is left out. An outage only delays it.
   * @param {() => Promise<unknown>} find
   */
  async function beside(find) {
    while (!signal.aborted) {
      const failure = await find().then(
        () => null,
        (error) => error,
      );
      if (!failure?.isTransient) return update();
      await pause(LOOK_MS);
    }
  }
  function findUndone() {
    return beside(async () => (found.undo = (await whole("undo", target, signal)).actions));
  }
  let knownState = "";
  function findOptions() {
    if (knownState === (knownState = latest.state)) return;
    if (FINAL.includes(knownState) || latest.retries > 0)
      beside(async () => (found.forks = await whole("forks", target, signal)));
    if (isReadable && ["failed", "input_required"].includes(knownState))
      beside(async () => (found.funding = await call("funding", target, signal)));
  }

  const title = first.title || first.objective || first.id;
  const isShort = title.length <= TITLE_CHARS;
  fill(
    root,
    headerOf(isShort ? title : `${title.slice(0, TITLE_CHARS)}…`, facts.element, actions.element),
    (first.title || !isShort) && h("details", h("summary", "Objective"), h("p.text", first.objective)),
    waiting.element,
    funders.element,
    result.element,
    given.element,
    forks.element,
    graph.element,
    h("section.card.stack", { "aria-label": "Activity" }, h(".row.spread", views.links, budget.element), views.element),
    isOwn && isReadable && first.conversation ? followUpForm(first) : null,
  );
  update();
  findOptions();
  beside(async () => {
    const [agent] = (await call("agents", { name: first.agent }, signal)).agents;
    found.workflow = agent && "workflow" in agent ? agent.workflow : null;
    for (let origin = found.workflow && first.forked_from; origin; ) {
      const { id, task, step: at } = origin;
      const { steps } = await whole("state", { ...target, id, task, at }, signal);
      progress.inherit(steps.flatMap((step) => step.calls.flatMap((each) => each.node ?? [])));
      const earlier = task === "t1" ? await call("get", { ...target, id }, signal) : null;
      origin = earlier && "forked_from" in earlier ? earlier.forked_from : undefined;
    }
  });

  const seen = new Set();
  let isDue = false;
  /** @type {Parameters<typeof follow>[2]} */
  function take(kind, data) {
    if (kind === "text") return tree.onText(data);
    if (kind === "mission") {
      latest = data;
      findOptions();
      return update();
    }
    if (kind !== "event" || seen.has(data.cursor)) return;
    seen.add(data.cursor);
    events.push(data);
    tree.onEvent(data);
    progress.onEvent(data);
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      update();
    });
  }

  // A mission can change after its end: a write reports back, or someone retries it.
  let followedTo = "";
  await every(LOOK_MS, signal, async () => {
    const now = followedTo ? await call("get", target, signal) : null;
    if (now && "updated" in now && now.updated === followedTo) return;
    await follow(target, signal, take);
    followedTo = latest.updated;
    if (isOwn && isReadable && hasWritten()) await findUndone();
  });
}

/** @type {(root: HTMLElement, first: RestrictedMission, visit: import("../lib/parts.js").Visit) => Promise<void>} */
function showRestricted(root, first, { session, signal }) {
  const [facts, waiting] = [part(".row.soft"), decisions(session)];
  /** @param {Mission | RestrictedMission} mission */
  function show(mission) {
    waiting.show(openItems(mission));
    facts.show(mission.state, () => factsOf(mission, false, false));
  }
  show(first);
  fill(root, headerOf(first.id, facts.element), h("p.soft", "You see only what is yours to decide."), waiting.element);
  return every(LOOK_MS, signal, () =>
    call("get", { id: first.id, owner: first.user }, signal).then(show, (error) => {
      if (error.code !== "not_found") throw error;
      waiting.show([]);
    }),
  );
}

/** @param {Mission | RestrictedMission} mission */
const openItems = ({ id, user, proposals, questions }) =>
  [...proposals.filter((each) => each.state === "pending"), ...questions].map((item) => ({
    ...item,
    mission: id,
    owner: user,
  }));

/** @type {(title: string, ...below: Child[]) => HTMLElement} */
const headerOf = (title, ...below) =>
  h(
    ".stack.mission-head",
    h("a.soft", { href: path("missions") }, "← Missions"),
    h("h1", title),
    h(".row.spread", below),
  );

/**
 * Drawn again only when what it shows has changed, and hidden while it is empty.
 * @param {string} tag
 */
function part(tag) {
  const element = h(tag, { hidden: true });
  let shown = "";
  /** @type {(value: unknown, draw: () => Child) => void} */
  function show(value, draw) {
    if (shown !== (shown = JSON.stringify([value]))) element.hidden = !fill(element, draw()).hasChildNodes();
  }
  return { element, show };
}

/**
 * One panel at a time. The choice is kept in the address, without loading the page again.
 * @param {Record<string, HTMLElement>} panels
 * @param {Target} target
 * @param {URLSearchParams} query
 * @param {() => void} onChange
 */
function viewsOf(panels, { id, owner }, query, onChange) {
  const names = Object.keys(panels);
  const views = { current: "", element: h("div"), links: h(".choices") };
  const links = names.map((name) =>
    h("a", { href: address(["missions", id], { owner, view: name.toLowerCase() }) }, name),
  );
  /** @param {string} name */
  function choose(name) {
    fill(views.element, panels[(views.current = name)]);
    for (const [n, link] of links.entries()) link.ariaCurrent = names[n] === name ? "true" : null;
  }
  for (const [n, link] of links.entries())
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      history.replaceState(null, "", link.href);
      choose(names[n]);
      onChange();
    });
  fill(views.links, links);
  choose(names.find((name) => name.toLowerCase() === query.get("view")) ?? names[0]);
  return views;
}

/** @type {(mission: Mission | RestrictedMission, isOwn: boolean, undoing: string | false) => Child} */
function factsOf(mission, isOwn, undoing) {
  const { id, agent, user, state } = mission;
  const {
    created,
    conversation,
    forked_from: origin,
  } = "restricted" in mission ? /** @type {Partial<Mission>} */ ({}) : mission;
  return [
    h("span", { role: "status" }, badge(state), undoing && [" ", badge("pending", undoing)]),
    h("span", isOwn ? agent : `${agent}, for ${user}`),
    when(created),
    h("code", id),
    conversation && h("a", { href: conversationPath({ conversation, agent, user }) }, "Open the conversation"),
    origin &&
      h("a", { href: missionPath({ id: origin.id, user }) }, `Forked from ${origin.id} ${forkPlace(origin.step)}`),
  ];
}

/** @type {(inputs: unknown, files: import("../lib/types").ArtifactReply[], target: Target) => Child} */
function inputsOf(inputs, files, target) {
  const hasValues = inputs != null && JSON.stringify(inputs) !== "{}";
  const values = hasValues && h(".inputs", { tabindex: 0 }, json(inputs));
  return (hasValues || files.length > 0) && [h("h2", "Inputs"), values, files.length > 0 && storedFiles(target, files)];
}

/** @type {(usage: Mission["usage"], limits: Progress["limits"]) => Child} */
function meters(usage, limits) {
  /** @type {(used: number, most: number | undefined, word: (amount: number) => string, unit: string) => Child} */
  const meter = (used, most, word, unit) =>
    h(
      "label.row.soft",
      `${word(used)}${most ? ` of ${word(most)}` : ""} ${unit}`,
      most ? h("progress", { value: used, max: most }) : null,
    );
  return [
    meter(usage.tokens, limits.tokens, number, "tokens"),
    (usage.cost > 0 || !!limits.cost) && meter(usage.cost, limits.cost, money, "cost"),
  ];
}
