// What a proposal would do, and the editor of its arguments.

import { escaped, field, h } from "../lib/dom.js";
import { parseJson } from "./mission_start.js";

/** Characters without a shape are part of what is approved. */
const spelled = (text) => text.replace(/\p{Default_Ignorable_Code_Point}/gu, escaped);
const shown = (value) =>
  value == null || value === ""
    ? h("i.soft", "empty")
    : spelled(typeof value === "string" ? value : JSON.stringify(value, null, 1));

/** Each field is `[name, {before, after}]`. Without any `before` there is one column of values. */
export function changeTable(fields) {
  const compares = fields.some(([, change]) => change.before !== undefined);
  const head =
    compares &&
    h(
      "thead",
      h(
        "tr",
        ["Field", "Before", "After"].map((title) => h("th", { scope: "col" }, title)),
      ),
    );
  const row = ([name, { before, after }]) =>
    h(
      "tr",
      h("th", { scope: "row" }, spelled(name)),
      compares && h("td.text.before", shown(before)),
      h(compares ? "td.text.after" : "td.text", shown(after)),
    );
  return fields.length > 0 && h(".change", h("table", head, h("tbody", fields.map(row))));
}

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

/** The text that a guardrail asks about. */
export function heldText({ held, phase, call }) {
  const what = call ? "result" : phase === "after_model" ? "reply" : "prompt";
  if (held == null) return h("p.soft", `The held ${what} cannot be shown.`);
  return h("figure.held", h("figcaption.soft", `The held ${what}`), h("pre", { tabindex: 0 }, shown(held)));
}

/** `read()` gives the arguments, or nothing if none was changed. Texts are edited as they are, other values as JSON. */
export function editor(given) {
  const entries = Object.entries(given).map(([name, value]) => {
    const isText = typeof value === "string";
    const box = h("textarea");
    box.value = isText ? value : JSON.stringify(value, null, 1);
    box.rows = Math.min(8, box.value.split("\n").length + Math.floor(box.value.length / 80));
    return { name, value, isText, box, initial: box.value };
  });
  const isChanged = ({ box, initial }) => box.value !== initial;
  const valueOf = (each) =>
    !isChanged(each) ? each.value : each.isText ? each.box.value : parseJson(each.box.value, each.name);
  return {
    element: h(
      ".stack",
      { hidden: true },
      entries.map(({ name, isText, box }) => field(isText ? name : `${name} (JSON)`, box)),
    ),
    read: () =>
      entries.some(isChanged) ? Object.fromEntries(entries.map((each) => [each.name, valueOf(each)])) : undefined,
  };
}
