// Parts that the pages for lists and settings share.

import { call } from "./api.js";
import { action, dialog, fill, form, h, path } from "./dom.js";

export const address = (page, values) => `${path(...[page].flat())}?${new URLSearchParams(values)}`;
export const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));
export const link = (text, ...parts) => h("a", { href: path(...parts) }, text);
export const code = (text) => h("code", text);
export const section = (title, ...content) => h("section.card.stack", h("h2", title), content);
export const tags = (names) =>
  names.length > 0 &&
  h(
    ".row",
    names.map((name) => h("span.badge", name)),
  );
export const tick = (label, name, checked) =>
  h("label.tick", h("input", { type: "checkbox", name, checked }), h("span", label));
export const missionLink = (id, owner, session) =>
  h("a", { href: owner === session.user ? path("missions", id) : address(["missions", id], { owner }) }, id);

/** Whether this server lacks the key to that owner's data. It can then act on none of it, and must be sent nothing typed. */
export const isSealed = (session, owner = session.user) => session.zero_knowledge && owner === session.user;

/** Shows the page of the address again, with fresh data. */
export const refresh = () => dispatchEvent(new HashChangeEvent("hashchange"));
export const go = (hash) => (location.hash === hash ? refresh() : (location.hash = hash));

/** Each option is `[value, label]`, or one text for both. */
export function select(name, options, chosen) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  return h(
    "select",
    { name },
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** Each is `[label, href, isCurrent]`. */
export const choices = (all) =>
  h(
    ".choices",
    all.map(([label, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "true" }, label)),
  );

/** Leaves out what has no value. */
export const properties = (values) =>
  h(
    "dl.property-list",
    Object.entries(filled(values)).map(([name, value]) => [h("dt", name), h("dd", [value])]),
  );

export function finder(label, query, page) {
  const input = h("input.finder", {
    type: "search",
    name: "q",
    value: query.get("q"),
    placeholder: label,
    "aria-label": label,
  });
  return form((values) => go(address(page, filled(values))), h(".row", input, h("button", "Search")));
}

/** A button that asks first. */
export function destructive(label, consequence, run) {
  const content = (close) =>
    form(() => run().then(close), h("p.text", consequence), h(".row", h("button.danger", label)));
  return action(label, () => dialog(`${label}?`, content), "danger");
}

export async function everyItem(verb, key, fields, signal) {
  const items = [];
  for (let after; after !== null; ) {
    const page = await call(verb, { ...fields, after }, signal);
    items.push(...page[key]);
    after = page.next ?? null;
  }
  return items;
}

/** The first page of a list, and a button for each next one. `draw` gets all items so far, and the last reply. */
export async function growing(verb, key, fields, signal, draw) {
  const [items, list] = [[], h(".stack")];
  const more = action("Show more", load);
  let after;
  async function load() {
    const page = await call(verb, { ...fields, after }, signal);
    items.push(...page[key]);
    more.hidden = !(after = page.next);
    fill(list, draw(items, page));
  }
  await load();
  return h(".stack", list, h(".row", more));
}
