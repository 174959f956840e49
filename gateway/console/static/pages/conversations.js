// A conversation as a thread. Without an id, the form that starts one, and the latest ones.

import { call, every } from "../lib/api.js";
import { action, badge, empty, fill, h, heading, path, when } from "../lib/dom.js";
import { isSealed } from "../lib/parts.js";
import { Turn } from "./conversation_turn.js";
import { conversationPath, followUpForm, startForm } from "./mission_start.js";

/** @typedef {import("../lib/types").Mission} Mission */
/** @typedef {{parts: string[], query: URLSearchParams, session: import("../lib/types").Session, signal: AbortSignal}} Visit */

const TURNS = 20;
const RECENT_MISSIONS = 50;
const TITLE_CHARS = 80;
const NEAR_END_PIXELS = 80;

/** @param {Mission} mission */
function titleOf({ title, objective, id }) {
  const text = title || objective.split("\n")[0] || id;
  return text.length > TITLE_CHARS ? `${text.slice(0, TITLE_CHARS)}…` : text;
}

/** @type {(root: HTMLElement, visit: Visit) => Promise<void>} */
export const show = (root, visit) => (visit.parts[0] ? showThread : showRecent)(root, visit);

/** @type {(root: HTMLElement, visit: Visit) => Promise<void>} */
async function showRecent(root, { session, signal }) {
  fill(root, heading("Conversations"));
  const [{ agents }, { missions }] = await Promise.all([
    call("agents", {}, signal),
    call("list", { limit: RECENT_MISSIONS }, signal),
  ]);
  if (!isSealed(session)) root.append(agents.length ? startForm(agents, conversationPath) : empty("There is no agent that you may use."));
  const threads = Map.groupBy(
    missions.filter((each) => each.conversation),
    conversationPath,
  );
  const rows = [...threads].map(([href, turns]) =>
    h(
      "a",
      { href },
      h("b", titleOf(turns[turns.length - 1])),
      badge((turns.find((each) => each.state === "input_required") ?? turns[0]).state),
      h("span.soft", turns[0].agent),
      h("span.soft", when(turns[0].updated)),
    ),
  );
  root.append(
    h(".row.spread", h("h2", "Recent"), h("a", { href: path("missions") }, "Search all missions")),
    rows.length ? h(".card.mission-list", rows) : empty("No recent conversations. Those you start appear here."),
  );
}

/** @type {(root: HTMLElement, visit: Visit) => Promise<void>} */
async function showThread(root, { parts: [conversation], query, session, signal }) {
  const owner = query.get("owner") || session.user;
  // Two agents may each have a conversation of this name.
  const agent =
    query.get("agent") || (await call("list", { conversation, owner, limit: 1 }, signal)).missions[0]?.agent;
  /** @param {string | null} [after] */
  const read = (after) => call("list", { conversation, owner, agent, limit: TURNS, after }, signal);
  const first = await read();
  if (!first.missions.length) return void fill(root, heading("Conversation"), empty("There is no such conversation."));

  /** @type {Map<string, Turn>} */
  const turns = new Map();
  const [title, list] = [h("h1"), h(".turns")];
  const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);
  const inOrder = () => [...turns.values()].sort((a, b) => a.mission.created.localeCompare(b.mission.created));

  /** @param {Mission[]} missions */
  function take(missions) {
    for (const mission of missions) {
      if (!turns.has(mission.id)) turns.set(mission.id, new Turn(mission, session, signal, markQueued));
      turns.get(mission.id)?.update(mission);
    }
    const all = inOrder();
    all.forEach(({ element }, index) => {
      if (!element.parentNode) list.insertBefore(element, list.children[index] ?? null);
    });
    if (title.textContent !== titleOf(all[0].mission)) fill(title, titleOf(all[0].mission));
  }

  function markQueued() {
    const all = inOrder();
    const running = all.find((turn) => !turn.hasEnded);
    for (const turn of all) turn.queueBehind(turn === running ? undefined : running?.mission);
  }

  let next = first.next;
  const earlier = action("Show earlier turns", async () => {
    const page = await read(next);
    isAtEnd = false;
    take(page.missions);
    next = page.next;
    earlier.hidden = !next;
  });
  earlier.hidden = !next;

  /** @param {Mission} mission */
  function sent(mission) {
    isAtEnd = true;
    take([mission]);
  }
  const mayWrite = owner === session.user && !isSealed(session);
  const about = h("span.soft", owner === session.user ? `with ${agent}` : `of ${owner} with ${agent}`);
  root.classList.add("thread");
  fill(
    root,
    h("header.row.spread", h("div", title, about), h("a.button", { href: path("conversations") }, "New conversation")),
    h(".stack", earlier, list),
    mayWrite && followUpForm({ agent, conversation }, { sent, dropArea: root }),
  );

  // The end stays in view as text arrives, unless the reader has scrolled up.
  let [isAtEnd, lastTop] = [true, 0];
  function onScroll() {
    if (document.documentElement.scrollHeight - scrollY - innerHeight < NEAR_END_PIXELS) isAtEnd = true;
    else if (scrollY < lastTop) isAtEnd = false;
    lastTop = scrollY;
  }
  addEventListener("scroll", onScroll, { signal });
  const growth = new ResizeObserver(() => isAtEnd && toEnd());
  growth.observe(list);
  signal.addEventListener("abort", () => growth.disconnect());

  take(first.missions);
  await every(3000, signal, async () => take((await read()).missions));
}
