// Who did what, newest first. The filters and the page are in the address, so a view can be shared.

import { call } from "../lib/api.js";
import { action, badge, clock, dialog, empty, field, form, h, heading, json } from "../lib/dom.js";
import { address, choices, filled, go, missionLink } from "../lib/parts.js";
import { downloads } from "../lib/report_files.js";
import { actorName, COMMON_TYPES, deed, excerpt } from "../lib/wording.js";

/** @typedef {import("../lib/types").EventReply} AuditEvent */
/** @typedef {Record<string, string>} Filters */

const FILTERS = {
  actor: "Actor",
  user: "For user",
  agent: "Agent",
  tool: "Tool",
  mission: "Mission",
  type: "Event type",
  since: "From",
  through: "To",
};
/** @type {Filters} */
const HINTS = { actor: "A name or an id", since: "2h, yesterday", through: "today, 2027-03-04" };
const PERIODS = { "All time": "", "7 days": "7d", Today: "today", "1 hour": "1h" };
const VIEWS = {
  Everything: { type: "", actor: "" },
  Approvals: { type: "proposal_decided", actor: "" },
  "By people": { type: "", actor: "user" },
};
const PAGE = 50;
const SHOWN_CHARS = 500;
const SHOWN_ARGUMENTS = 12;
const ENVELOPE = ["time", "user", "mission", "task", "position", "type", "agent", "hop", "tool", "trace_id"];

/** @type {Record<string, (event: AuditEvent) => unknown>} */
const COLUMNS = {
  time: (event) => event.time,
  actor_kind: (event) => event.actor.kind,
  actor_id: (event) => event.actor.id,
  actor_name: (event) => event.actor.name,
  ...Object.fromEntries(ENVELOPE.map((key) => [key, /** @param {AuditEvent} event */ (event) => event[key]])),
  outcome: outcomeOf,
  arguments: ({ content }) => content?.arguments ?? content?.proposed?.arguments,
  edited: ({ content }) => content?.edited,
  proposed_arguments: ({ content }) => content?.proposed?.arguments,
  feedback: ({ content }) => content?.feedback,
  fields: ({ actor: _actor, content: _content, cursor: _cursor, ...rest }) =>
    Object.fromEntries(Object.entries(rest).filter(([key]) => !ENVELOPE.includes(key))),
  content: (event) => event.content,
};

/**
 * @param {HTMLElement} root
 * @param {import("../lib/parts.js").Visit} visit
 */
export async function show(root, { query, session, signal }) {
  /** @type {Filters} */
  const filters = filled(Object.fromEntries(Object.keys(FILTERS).map((name) => [name, query.get(name)?.trim()])));
  const [after, isOldestFirst] = [query.get("after"), query.get("order") === "oldest"];
  /** @param {Filters} changes */
  const at = (changes) => address("audit", filled({ ...filters, order: isOldestFirst && "oldest", ...changes }));
  /** @type {(after: string | null, limit: number) => Promise<import("../lib/types").EventPage>} */
  const load = (after, limit) =>
    call("audit", { ...filters, order: isOldestFirst ? "oldest" : "newest", after, limit }, signal);
  /** @type {(label: string, values: Filters) => [string, string, boolean]} */
  const choice = (label, values) => [
    label,
    at(values),
    Object.entries(values).every(([name, value]) => value === (filters[name] ?? "")),
  ];
  root.append(
    heading(
      "Audit",
      downloads("audit", COLUMNS, async (after) => {
        const { events, next } = await load(after, 1000);
        return { rows: events, next };
      }),
    ),
    h(
      ".row.spread",
      choices(Object.entries(VIEWS).map(([label, values]) => choice(label, values))),
      choices(Object.entries(PERIODS).map(([label, since]) => choice(label, { since, through: "" }))),
    ),
    filterForm(filters, at),
  );

  const { events, next } = await load(after, PAGE);
  const nothing =
    Object.keys(filters).length || after
      ? "No event matches these filters."
      : "Nothing has happened yet. Each step of each mission will be listed here.";
  const days = Map.groupBy(events, (event) =>
    new Date(event.time).toLocaleDateString(undefined, { dateStyle: "full", timeZone: clock.zone }),
  );
  root.append(
    events.length
      ? h(
          ".stack",
          choices([
            ["Newest first", at({ order: "" }), !isOldestFirst],
            ["Oldest first", at({ order: "oldest" }), isOldestFirst],
          ]),
          [...days].map(([day, some]) =>
            h(
              "section.card.audit",
              h("h2", day),
              h(
                "ol",
                some.map((event) => entry(event, session, at)),
              ),
            ),
          ),
        )
      : empty(nothing),
    h(
      ".row",
      after && h("a.button", { href: at({}) }, "First page"),
      next && h("a.button", { href: at({ after: next }) }, isOldestFirst ? "Later events" : "Earlier events"),
    ),
  );
}

/** @type {(filters: Filters, at: (changes: Filters) => string) => HTMLElement} */
function filterForm(filters, at) {
  const isFiltered = Object.keys(filters).length > 0;
  /** @param {string} name */
  const input = (name) =>
    h("input", {
      name,
      value: filters[name],
      placeholder: HINTS[name],
      list: name === "type" && "event-types",
      autocapitalize: "off",
    });
  return h(
    "details.card.audit-filters",
    { open: isFiltered },
    h("summary", "Filters"),
    form(
      (values) => go(at(values)),
      h(
        ".fields",
        Object.entries(FILTERS).map(([name, label]) => field(label, input(name))),
      ),
      h(
        "datalist",
        { id: "event-types" },
        COMMON_TYPES.map((value) => h("option", { value })),
      ),
      h(
        ".row",
        h("button.primary", "Filter"),
        isFiltered && h("a.button", { href: address("audit") }, "Clear"),
        h("span.soft", `Times are in ${clock.zone}. The last day counts in full.`),
      ),
    ),
  );
}

/** @type {(event: AuditEvent) => string | undefined} */
function outcomeOf(event) {
  return event.state ?? event.outcome ?? event.verdict;
}

/**
 * @param {AuditEvent} event
 * @param {import("../lib/parts.js").Session} session
 * @param {(changes: Filters) => string} at
 */
function entry(event, session, at) {
  const { actor, content } = event;
  const [outcome, text] = [outcomeOf(event), excerpt({ ...event, unreadable: event.unreadable })];
  const time = new Date(event.time).toLocaleTimeString(undefined, { timeZone: clock.zone });
  const isVerdict = event.type === "proposal_decided" && ["approved", "rejected"].includes(event.state);
  const byActor = at({ actor: `${actor.kind}:${actor.kind === "ai" ? actor.id.split("@")[0] : actor.id}` });
  return h(
    `li.${actor.kind === "user" ? "by-person" : ""}`,
    h("time.soft", { datetime: event.time, title: event.time }, time),
    h(
      ".what",
      h(
        ".row",
        h(
          "span",
          h("a.actor", { href: byActor, title: `Only what ${actor.id} did` }, actorName(actor)),
          " ",
          isVerdict ? `${event.state} ${event.tool}` : deed(event),
        ),
        outcome && badge(outcome),
        content?.edited && badge("pending", "edited"),
      ),
      argumentList(event),
      typeof content?.question === "string" && h("p.text.excerpt.soft", content.question.slice(0, SHOWN_CHARS)),
      text && h("p.text.excerpt", text.slice(0, SHOWN_CHARS)),
    ),
    h(".where.soft", missionLink(event.mission, event.user, session), h("span", `${event.agent} for ${event.user}`)),
    action("Details", () => dialog(event.type, () => json(event)), "quiet"),
  );
}

/**
 * The arguments of a proposal or a decision. Those that were edited come first, with what they were before.
 * @param {AuditEvent} event
 */
function argumentList({ type, content }) {
  if (!content || !["call_proposed", "proposal_decided"].includes(type)) return null;
  const after = new Map(Object.entries(content.arguments ?? content.proposed?.arguments ?? {}));
  const before = content.edited ? new Map(Object.entries(content.proposed.arguments ?? {})) : after;
  /** @param {string} name */
  const isEdited = (name) => JSON.stringify(before.get(name)) !== JSON.stringify(after.get(name));
  /** @param {unknown} value */
  const written = (value) => {
    const text = value === undefined ? "(not given)" : JSON.stringify(value);
    return text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS)}… (the rest is under Details)` : text;
  };
  const names = [...new Set([...after.keys(), ...before.keys()])].sort((a, b) => +isEdited(b) - +isEdited(a));
  const more = names.splice(SHOWN_ARGUMENTS).length;
  if (!names.length) return null;
  return [
    h(
      "dl.audit-arguments",
      names.map((name) => [
        h("dt", name),
        h(
          "dd",
          isEdited(name)
            ? [h("ins", written(after.get(name))), " was ", h("del", written(before.get(name)))]
            : written(after.get(name)),
        ),
      ]),
    ),
    more > 0 && h("p.soft", `${more} more under Details`),
  ];
}
