// Building the page. Strings only ever become text nodes, and the content security policy forbids all other ways.

import { discardDraft, draftSent } from "./drafts.js";

/** @typedef {Node | string | number | bigint | boolean | null | undefined | Children} Child */
/** @typedef {ReadonlyArray<Child>} Children */
/** @typedef {{[name: string]: string | number | boolean | null | undefined | Record<string, string | number> | ((event: any) => unknown)}} Attributes */
/**
 * @template {string} T
 * @typedef {T extends `${infer Name}.${string}` ? ElementOf<Name>
 *   : T extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[T] : HTMLElement} ElementOf
 */

const SVG = "http://www.w3.org/2000/svg";
/** @type {Record<string, string[]>} */
const TONES = {
  good: ["completed", "approved", "ok", "active", "verified"],
  warn: ["input_required", "auth_required", "pending", "paused", "propose"],
  bad: ["failed", "rejected", "error", "denied", "blocked", "timeout", "unverified"],
  busy: ["working", "running"],
};

/**
 * `h("a.button", {href, onclick}, ...children)`. A child that is null or false is left out.
 * @type {<T extends string>(tag: T, ...rest: Array<Attributes | Child>) => ElementOf<T>}
 */
export const h = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
/** @type {(tag: string, ...rest: Array<Attributes | Child>) => SVGElement} */
export const svg = (tag, ...rest) => build((name) => document.createElementNS(SVG, name), tag, rest);

/**
 * @param {(name: string) => HTMLElement | SVGElement} create
 * @param {string} tag
 * @param {any[]} rest
 * @returns {any}
 */
function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name || "div");
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, rest);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const shown = /** @type {unknown[]} */ (children).flat(Infinity).filter((child) => child !== false && child != null);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : visible(String(child)))));
  return element;
}

/**
 * Control characters and overrides of direction could make a text look like another.
 * @param {string} text
 */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const visible = (text) => text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, escaped);
/** @param {string} text */
export const escaped = (text) =>
  text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {...(string | number)} parts */
export const path = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
/** @param {number} value */
export const number = (value) => value.toLocaleString(undefined, { maximumFractionDigits: 4 });
/** @param {unknown} value */
export const json = (value) => h("pre", JSON.stringify(value, null, 2));
/** @param {...Child} text */
export const empty = (...text) => h("p.empty", text);
/** @param {{message: string}} error */
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
/** @type {(label: Child, control: Child) => HTMLLabelElement} */
export const field = (label, control) => h("label.field", h("span", label), control);
/** @type {(title: Child, ...actions: Child[]) => HTMLElement} */
export const heading = (title, ...actions) => h("header.row.spread", h("h1", title), h(".row", actions));
/** The zone that times are typed and shown in. Signing in replaces the browser's with the user's own. */
export const clock = { zone: Intl.DateTimeFormat().resolvedOptions().timeZone };
/** @param {string | null | undefined} time */
export const when = (time) =>
  time &&
  h(
    "time",
    { datetime: time, title: time },
    new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short", timeZone: clock.zone }),
  );

/**
 * @param {string} state
 * @param {Child} text
 */
export function badge(state, text = state.replaceAll("_", " ")) {
  return h(`span.badge.${Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? ""}`, text);
}

/**
 * @param {Child[]} titles
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      titles.map((title) => h("th", { scope: "col" }, title)),
    ),
  );
  return h(
    ".card.table",
    { tabindex: 0 }, // It may scroll sideways, which a keyboard can do only with the focus on it.
    h(
      "table",
      head,
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", [cell])),
          ),
        ),
      ),
    ),
  );
}

/** @param {string} text */
export function toast(text) {
  document.querySelector(".toast")?.remove();
  const note = (document.querySelector("dialog[open]") ?? document.body).appendChild(
    h(".toast", { role: "status" }, text),
  );
  setTimeout(() => note.remove(), 5000);
}

/**
 * A button that is off while its action runs, and says so if that fails.
 * @param {Child} label
 * @param {() => unknown} run
 */
export function action(label, run, kind = "") {
  const button = h(`button.${kind}`, { type: "button" }, label);
  button.addEventListener("click", async (event) => {
    if (button.ariaDisabled || event.detail > 1) return; // A double click is one wish, however quick the action is.
    button.ariaDisabled = "true"; // A button that is really disabled loses the focus.
    try {
      await run();
    } catch (error) {
      toast(error.message);
    } finally {
      button.ariaDisabled = null;
    }
  });
  return button;
}

/**
 * `submit` gets the values by name. What it throws is shown, and all that was typed stays.
 * @param {(values: Record<string, any>, element: HTMLFormElement) => unknown} submit
 * @param {...(Attributes | Child)} children Attributes may come first. With `data-draft`, see drafts.js.
 */
export function form(submit, ...children) {
  const failure = h("div", { hidden: true });
  const element = h("form.stack", ...children, failure);
  element.addEventListener("click", (event) => {
    if (event.detail > 1 && /** @type {Element} */ (event.target).closest("button")) event.preventDefault();
  });
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    const discardSent = draftSent(element);
    try {
      await submit(Object.fromEntries(new FormData(element, event.submitter)), element);
      discardSent();
      failure.hidden = true;
    } catch (error) {
      fill(failure, problem(error)).hidden = false;
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/**
 * `content` gets a function that closes it.
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function dialog(title, content) {
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() });
  const close = () => element.close();
  let wasTypedIn = false;
  element.addEventListener("input", () => (wasTypedIn = true));
  element.addEventListener("cancel", (event) => {
    if (!wasTypedIn) return element.querySelectorAll("form").forEach(discardDraft);
    wasTypedIn = false;
    event.preventDefault();
    toast("Press Escape again to discard what you typed.");
  });
  fill(element, h(".stack", h(".row.spread", h("h2", title), action("Close", close, "quiet")), content(close)));
  document.body.appendChild(element).showModal();
  return element;
}
