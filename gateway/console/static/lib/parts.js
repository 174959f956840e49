// Parts that the pages for lists and settings share.

import { call } from "./api.js";
import { action, dialog, fill, form, h, path } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Verbs } from "./types" */
/** @typedef {import("./types").Session} Session */
/**
 * What a page's `show` gets. `signal` ends with the visit.
 * @typedef {{parts: string[], query: URLSearchParams, session: Session, signal: AbortSignal}} Visit
 */
/**
 * @template Reply
 * @template {string} K
 * @typedef {Reply extends Record<K, infer List> ? List : never} Items
 */

/** @type {(page: string | string[], values?: Record<string, any> | URLSearchParams) => string} */
export const address = (page, values) => `${path(...[page].flat())}?${new URLSearchParams(values)}`;
/** @type {(values: Record<string, any>) => Record<string, any>} */
export const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));
/** @type {(text: Child, ...parts: Array<string | number>) => HTMLAnchorElement} */
export const link = (text, ...parts) => h("a", { href: path(...parts) }, text);
/** @param {Child} text */
export const code = (text) => h("code", text);
/** @type {(title: Child, ...content: Child[]) => HTMLElement} */
export const section = (title, ...content) => h("section.card.stack", h("h2", title), content);
/** @param {string[]} names */
export const tags = (names) =>
  names.length > 0 &&
  h(
    ".row",
    names.map((name) => h("span.badge", name)),
  );
/** @type {(label: Child, name: string, checked?: boolean) => HTMLLabelElement} */
export const tick = (label, name, checked) =>
  h("label.tick", h("input", { type: "checkbox", name, checked }), h("span", label));
/** @type {(id: string, owner: string | null | undefined, session: Session) => HTMLAnchorElement} */
export const missionLink = (id, owner, session) =>
  h("a", { href: owner === session.user ? path("missions", id) : address(["missions", id], { owner }) }, id);

/**
 * Whether this server lacks the key to that owner's data. It can then act on none of it, and must be sent nothing typed.
 * @param {Session} session
 * @param {string | null} owner
 */
export const isSealed = (session, owner = session.user) => session.zero_knowledge && owner === session.user;

/** Shows the page of the address again, with fresh data. */
export const refresh = () => dispatchEvent(new HashChangeEvent("hashchange"));
/** @param {string} hash */
export const go = (hash) => (location.hash === hash ? refresh() : location.assign(hash));

/**
 * Each option is `[value, label]`, or one text for both.
 * @param {string} name
 * @param {ReadonlyArray<string | string[]>} options
 * @param {string | null} [chosen]
 */
export function select(name, options, chosen) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  return h(
    "select",
    { name },
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/**
 * Each is `[label, href, isCurrent]`.
 * @param {Array<[Child, string, boolean?]>} all
 */
export const choices = (all) =>
  h(
    ".choices",
    all.map(([label, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "true" }, label)),
  );

/**
 * Leaves out what has no value.
 * @param {Record<string, Child>} values
 */
export const properties = (values) =>
  h(
    "dl.property-list",
    Object.entries(filled(values)).map(([name, value]) => [h("dt", name), h("dd", [value])]),
  );

/**
 * @param {string} label
 * @param {URLSearchParams} query
 * @param {string | string[]} page
 */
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

/**
 * A button that asks first.
 * @param {string} label
 * @param {Child} consequence
 * @param {() => Promise<unknown>} run
 */
export function destructive(label, consequence, run) {
  /** @param {() => void} close */
  const content = (close) =>
    form(() => run().then(close), h("p.text", consequence), h(".row", h("button.danger", label)));
  return action(label, () => dialog(`${label}?`, content), "danger");
}

/**
 * @template {keyof Verbs} V
 * @template {string} K
 * @param {V} verb
 * @param {K} key
 * @param {Verbs[V]["request"]} fields
 * @param {AbortSignal} [signal]
 * @returns {Promise<Items<Verbs[V]["reply"], K>>}
 */
export async function everyItem(verb, key, fields, signal) {
  const items = /** @type {any} */ ([]);
  for (let after; after !== null; ) {
    /** @type {any} */
    const page = await call(verb, { ...fields, after }, signal);
    items.push(...page[key]);
    after = page.next ?? null;
  }
  return items;
}

/**
 * The first page of a list, and a button for each next one. `draw` gets all items so far, and the last reply.
 * @template {keyof Verbs} V
 * @template {string} K
 * @param {V} verb
 * @param {K} key
 * @param {Verbs[V]["request"]} fields
 * @param {AbortSignal | undefined} signal
 * @param {(items: Items<Verbs[V]["reply"], K>, page: Verbs[V]["reply"]) => Child} draw
 */
export async function growing(verb, key, fields, signal, draw) {
  const [items, list] = [/** @type {any} */ ([]), h(".stack")];
  const more = action("Show more", load);
  /** @type {string | undefined} */
  let after;
  async function load() {
    /** @type {any} */
    const page = await call(verb, { ...fields, after }, signal);
    items.push(...page[key]);
    after = page.next;
    more.hidden = !after;
    fill(list, draw(items, page));
  }
  await load();
  return h(".stack", list, h(".row", more));
}
