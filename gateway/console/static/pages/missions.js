// The list of missions, below the form that starts one. With an id, that mission.

import { ApiError, call, every } from "../lib/api.js";
import { action, badge, empty, fill, h, heading, number, problem, when } from "../lib/dom.js";
import { keyed } from "../lib/keyed.js";
import { address, filled, isSealed } from "../lib/parts.js";
import { showMission } from "./mission.js";
import { missionPath, startForm } from "./mission_start.js";

/** @typedef {import("../lib/parts.js").Visit} Visit */
/** @typedef {import("../lib/types").Mission} Mission */

/** @type {Mission["state"][]} */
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

const FILTERS = ["query", "state", "agent", "conversation"];

/** @type {(root: HTMLElement, visit: Visit) => Promise<unknown>} */
export async function show(root, visit) {
  if (visit.parts[0]) return showMission(root, visit);
  fill(root, heading("Missions"));
  const { agents } = await call("agents", {}, visit.signal);
  if (!isSealed(visit.session))
    root.append(agents.length ? startForm(agents) : empty("There is no agent that you may use."));
  const names = agents.map((agent) => agent.name);
  await showList(root, names, visit);
}

/**
 * The address holds the filters, and as `after` the cursor of each page up to this one.
 * @type {(root: HTMLElement, agents: string[], visit: Visit) => Promise<void>}
 */
async function showList(root, agents, { query, session, signal }) {
  const title = h("h2");
  const rows = h(".card.mission-list", { hidden: true });
  const note = h("div", { role: "status" });
  const pageNumber = h("span.soft");
  const showRows = keyed(rows, (/** @type {Mission} */ mission) => `${mission.user}/${mission.id}`, row);
  const cursors = () => query.getAll("after");
  const wanted = () => filled(Object.fromEntries(FILTERS.map((name) => [name, query.get(name)])));
  let next = "";
  let asked = 0;
  let noted = "";

  /** @type {(filters: Record<string, string>) => Promise<import("../lib/types").MissionPage & {refusal?: Error}>} */
  async function read(filters) {
    try {
      return await call("list", { ...filters, limit: PAGE, after: cursors().at(-1) }, signal);
    } catch (error) {
      // What was typed, or is in the address, can be corrected on this page.
      if (error instanceof ApiError && ["bad_request", "forbidden"].includes(error.code))
        return { missions: [], next: null, refusal: error };
      throw error;
    }
  }

  async function load() {
    const [mine, filters] = [++asked, wanted()];
    const isFiltered = Object.keys(filters).length > 0;
    const page = await read(filters);
    if (mine !== asked) return;
    showRows(page.missions);
    next = page.next ?? "";
    [rows.hidden, newer.hidden, older.hidden] = [!page.missions.length, !cursors().length, !next];
    clear.hidden = !isFiltered;
    fill(title, filters.conversation ? "In one conversation" : filters.query ? "Found" : "Recent");
    fill(pageNumber, !newer.hidden && `Page ${cursors().length + 1}`);
    const message = page.refusal ? problem(page.refusal) : remark(page, isFiltered || !newer.hidden);
    // A screen reader would read an unchanged note again.
    if (noted !== (message?.textContent ?? "")) noted = fill(note, message).textContent ?? "";
  }

  /** @type {(filters: Record<string, any>, after?: string[]) => Promise<void>} */
  async function go(filters, after = []) {
    query = new URLSearchParams([...Object.entries(filled(filters)), ...after.map((each) => ["after", each])]);
    if (location.hash !== address("missions", query)) history.pushState(null, "", address("missions", query));
    try {
      await load();
    } catch (error) {
      if (error instanceof Error && !signal.aborted) noted = fill(note, problem(error)).textContent ?? "";
    }
  }

  /** @type {(name: string, all: string, values: string[]) => HTMLSelectElement} */
  function choice(name, all, values) {
    const chosen = query.get(name) ?? "";
    const options = [...new Set(["", ...values, chosen])].map((value) =>
      h(
        "option",
        { value, selected: value === chosen },
        name === "state" ? value.replace("_", " ") || all : value || all,
      ),
    );
    return h("select", { name, "aria-label": `Filter by ${name}`, onchange: apply }, options);
  }

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    go({ ...wanted(), query: words.value.trim(), state: state.value, agent: agent.value });
  }

  /** @param {string[]} after */
  async function turnTo(after) {
    await go(wanted(), after);
    rows.querySelector("a")?.focus();
  }

  function clearFilters() {
    words.value = state.value = agent.value = "";
    (words.isConnected ? words : state).focus();
    return go({});
  }

  /** @type {HTMLInputElement} */
  const words = h("input", {
    type: "search",
    value: query.get("query"),
    maxlength: 1000,
    placeholder: "Words of a title, objective or answer",
    "aria-label": "Search missions",
    oninput: (/** @type {Event} */ event) => !words.value && query.has("query") && apply(event),
  });
  const [state, agent] = [choice("state", "Any state", STATES), choice("agent", "Any agent", agents)];
  const clear = action("Clear filters", clearFilters, "quiet");
  const newer = action("Newer", () => turnTo(cursors().slice(0, -1)));
  const older = action("Older", () => turnTo([...cursors(), next]));
  clear.hidden = newer.hidden = older.hidden = true;
  const search = !isSealed(session) && h(".words", words, h("button", "Search"));
  root.append(
    h(".row.spread.list-title", title, clear),
    h("form.row.list-filters", { role: "search", onsubmit: apply }, search, state, agent),
    rows,
    note,
    h(".row", newer, older, pageNumber),
  );
  await every(3000, signal, load);
}

/** @type {(page: import("../lib/types").MissionPage, isNarrowed: boolean) => HTMLElement | null} */
function remark({ missions, unsearched }, isNarrowed) {
  if (unsearched) return h("p.soft", `Still indexing. Older missions not yet searched: ${number(unsearched)}.`);
  if (missions.length) return null;
  return empty(isNarrowed ? "No mission fits these filters." : "No missions yet. Those you start appear here.");
}

/** @param {Mission} first */
function row(first) {
  const element = h("a", { href: missionPath(first) });
  /** @param {Mission} mission */
  function update(mission) {
    const kind = mission.forked_from
      ? "fork"
      : mission.conversation && mission.conversation !== mission.id && "in a conversation";
    const facts = [mission.agent, kind, `${number(mission.usage.tokens)} tokens`];
    fill(
      element,
      h("b", mission.title || mission.objective?.slice(0, 300) || mission.id),
      badge(mission.state),
      h("span.soft", facts.filter(Boolean).join(" · ")),
      h("span.soft", when(mission.created)),
    );
  }
  return { element, update };
}
