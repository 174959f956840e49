// Who did what. The filters and the page are in the address, so a view can be shared.

import { call } from "../lib/api.js";
import { action, badge, clock, dialog, empty, field, form, h, heading, json, when } from "../lib/dom.js";
import { address, choices, filled, go, missionLink } from "../lib/parts.js";
import { actorName, COMMON_TYPES, deed, excerpt } from "../lib/wording.js";

const FILTERS = {
  actor: "Actor",
  user: "For user",
  agent: "Agent",
  tool: "Tool",
  mission: "Mission",
  type: "Event type",
  since: "Since",
  until: "Until",
};
const HINTS = { since: "2h, yesterday", until: "2027-03-04" };
const PERIODS = { "All time": "", "7 days": "7d", "24 hours": "24h", "1 hour": "1h" };
const PAGE = 50;

export async function show(root, { query, session, signal }) {
  const filters = filled(Object.fromEntries(Object.keys(FILTERS).map((name) => [name, query.get(name)?.trim()])));
  const [at, after] = [(values) => address("audit", filled(values)), query.get("after")];
  const isFiltered = Object.keys(filters).length > 0;
  const input = (name) =>
    h("input", {
      name,
      value: filters[name],
      placeholder: HINTS[name],
      list: name === "type" && "event-types",
      autocapitalize: "off",
    });
  root.append(
    heading(
      "Audit",
      choices(
        Object.entries(PERIODS).map(([label, since]) => [
          label,
          at({ ...filters, since }),
          since === (filters.since ?? ""),
        ]),
      ),
    ),
    h(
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
          isFiltered && h("a.button", { href: at({}) }, "Clear"),
          h("span.soft", `Dates are in ${clock.zone}.`),
        ),
      ),
    ),
  );
  const { events, next } = await call("audit", filled({ ...filters, after, limit: PAGE }), signal);
  const nothing =
    isFiltered || after
      ? "No event matches these filters."
      : "Nothing has happened yet. Each step of each mission will be listed here.";
  root.append(
    events.length
      ? h(
          ".card.stack",
          h("p.soft", "Oldest first"),
          h(
            "ol.trail",
            events.map((event) => entry(event, session)),
          ),
        )
      : empty(nothing),
    h(
      ".row",
      after && h("a.button", { href: at(filters) }, "First page"),
      next && h("a.button", { href: at({ ...filters, after: next }) }, "Later events"),
    ),
  );
}

function entry(event, session) {
  const [state, text] = [event.state ?? event.outcome ?? event.verdict, excerpt(event)];
  const details = action("Details", () => dialog(event.type, () => json(event)), "quiet");
  return h(
    `li.${event.actor.kind === "user" ? "by-person" : ""}`,
    h(".row", h("span", h("b", actorName(event.actor)), " ", deed(event)), state && badge(state)),
    text && h("p.text.excerpt", text.slice(0, 500)),
    h(
      ".row.soft",
      when(event.time),
      "·",
      missionLink(event.mission, event.user, session),
      `· ${event.agent} for ${event.user}`,
      details,
    ),
  );
}
