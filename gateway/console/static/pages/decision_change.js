// What a proposal would do, and the editor of its arguments.

import { escaped, fill, h } from "../lib/dom.js";
import { isSame, schemaForm } from "../lib/schema_form.js";

/** @typedef {{before?: unknown, after?: unknown}} Change */
/** @typedef {Record<string, unknown>} Arguments */

/**
 * Characters without a shape are part of what is approved.
 * @param {string} text
 */
const spelled = (text) => text.replace(/\p{Default_Ignorable_Code_Point}/gu, escaped);
/** @param {unknown} value */
const shown = (value) =>
  value == null || value === ""
    ? h("i.soft", "empty")
    : spelled(typeof value === "string" ? value : JSON.stringify(value, null, 1));

/**
 * Without any `before` there is one column of values.
 * @param {Array<[string, Change]>} fields
 */
export function changeTable(fields, titles = ["Field", "Before", "After"]) {
  const compares = fields.some(([, change]) => change.before !== undefined);
  const head =
    compares &&
    h(
      "thead",
      h(
        "tr",
        titles.map((title) => h("th", { scope: "col" }, title)),
      ),
    );
  /** @param {[string, Change]} field */
  const row = ([name, { before, after }]) =>
    h(
      "tr",
      h("th", { scope: "row" }, spelled(name)),
      compares && h("td.text.before", shown(before)),
      h(compares ? "td.text.after" : "td.text", shown(after)),
    );
  return fields.length > 0 && h(".change", h("table", head, h("tbody", fields.map(row))));
}

/** @param {Pick<import("../lib/types").ProposalReply, "change" | "arguments">} proposal */
export function proposed({ change, arguments: given }) {
  if (!change) return changeTable(Object.entries(given ?? {}).map(([name, after]) => [name, { after }]));
  const what = h(
    "p.soft",
    `Would ${change.action} `,
    h("code", change.record),
    change.title && ` “${change.title}”`,
    !change.overtaken && change.note && `; ${change.note}`,
  );
  return [
    what,
    change.overtaken && h("p.problem", { role: "status" }, `This is ${change.note}.`),
    changeTable(Object.entries(change.fields)),
  ];
}

/**
 * The text that a guardrail asks about.
 * @param {import("../lib/types").QuestionReply} question
 */
export function heldText({ held, phase, call }) {
  const what = call ? "result" : phase === "after_model" ? "reply" : "prompt";
  if (held == null) return h("p.soft", `The held ${what} cannot be shown.`);
  return h("figure.held", h("figcaption.soft", `The held ${what}`), h("pre", { tabindex: 0 }, shown(held)));
}

/**
 * The arguments that differ.
 * @param {Arguments} before
 * @param {Arguments} after
 * @returns {Array<[string, Change]>}
 */
const differences = (before, after) =>
  Object.keys({ ...before, ...after })
    .filter((name) => !isSame(before[name], after[name]))
    .map((name) => [name, { before: before[name], after: after[name] }]);

/**
 * An edit in a line for each argument, such as "amount: 820.5 → 9000".
 * @param {Arguments} before
 * @param {Arguments} after
 */
export const edits = (before, after) =>
  h(
    "ul.edits",
    differences(before, after).map(([name, change]) =>
      h("li.text", h("b", spelled(name)), ": ", side(change.before), " → ", h("b", side(change.after))),
    ),
  );
/** @param {unknown} value */
const side = (value) =>
  value === undefined
    ? h("i.soft", "left out")
    : h("bdi", shown(value && typeof value === "object" ? JSON.stringify(value) : value));

/**
 * The form for a tool's arguments, which says as they are typed how they were read. `read()` gives nothing if none was changed.
 * @param {Arguments} given
 * @param {Arguments | null | undefined} schema
 */
export function editor(given, schema) {
  const fields = schemaForm(schema, given);
  const review = h(".review", { "aria-live": "polite" });
  function read() {
    const now = fields.read();
    return isSame(now, given) ? undefined : now;
  }
  function preview() {
    try {
      const now = read();
      fill(
        review,
        h("p.soft", now ? "You would approve it with these changes:" : "Nothing is changed."),
        now && edits(given, now),
      );
    } catch (error) {
      fill(review, h("p.unreadable", /** @type {Error} */ (error).message));
    }
  }
  preview();
  return {
    element: h(
      ".stack.editor",
      { role: "group", "aria-label": "Edit the arguments", oninput: preview },
      fields.element,
      review,
    ),
    read,
  };
}
