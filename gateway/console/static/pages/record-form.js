// A form for the fields of any module.

import { dialog, field, form, h } from "../lib/dom.js";
import { select, tick } from "../lib/parts.js";

const HINTS = { "date-time": "tomorrow 9am, or 2027-03-04 09:30" };

export const labelOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** `save` gets only what was changed here, so that an edit made meanwhile to another field stays. */
export function editRecord(title, module, values, save) {
  const fields = Object.entries(module.fields);
  const controls = fields.map(([name, spec]) => control(name, spec, name in values ? values[name] : spec.default));
  const element = form(submit, controls, h(".row", h("button.primary", "Save")));
  const before = Object.fromEntries(new FormData(element));
  function submit(typed) {
    const changed = fields.filter(
      ([name, spec]) => typed[name] !== before[name] || (spec.required && !(name in values)),
    );
    return save(Object.fromEntries(changed.map(([name, spec]) => [name, read(spec, typed[name])])));
  }
  element.elements[0].autofocus = true;
  dialog(title, () => element);
}

const isTick = (spec) => spec.kind === "boolean" && !spec.many && !spec.nullable;

function control(name, spec, value) {
  const [label, text] = [labelOf(name), [value ?? []].flat().join("\n")];
  const area = (rows) =>
    Object.assign(h("textarea", { name, rows, required: spec.required && !spec.many }), { value: text });
  if (isTick(spec)) return tick(label, name, value);
  if (spec.many) return field(`${label}, one a line`, area(2));
  const options = spec.kind === "boolean" ? ["true", "false"] : spec.choices;
  if (options.length) return field(label, select(name, [...(spec.nullable ? [""] : []), ...options], text));
  if (spec.kind === "string")
    return field(label, area(text.includes("\n") || ["text", "notes"].includes(name) ? 4 : 1));
  const type = { date: "date", integer: "number", number: "number" }[spec.kind];
  return field(
    label,
    h("input", { name, type, step: "any", value: text, required: spec.required, placeholder: HINTS[spec.kind] }),
  );
}

/** The server reads numbers, dates and truth values from text. */
function read(spec, text) {
  if (isTick(spec)) return text !== undefined;
  if (spec.many)
    return text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  return text === "" && spec.nullable ? null : text;
}
