// A form for the fields of any module.

import { clock, dialog, field, form, h } from "../lib/dom.js";
import { numberBox, plainNumber } from "../lib/numbers.js";
import { select, tick } from "../lib/parts.js";

/** @import { ModuleFieldReply, ModuleReply, RecordReply } from "../lib/types" */
/** @typedef {RecordReply["values"]} Values */
/** @typedef {{element: HTMLElement, read: () => unknown}} Control */

/** @type {Record<string, string>} */
const INPUT_TYPES = { date: "date", "date-time": "datetime-local" };
const NUMBERS = ["integer", "number"];
export const YES_OR_NO = [
  ["true", "Yes"],
  ["false", "No"],
];

/** @param {string} name */
export const labelOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/**
 * `save` gets only what was changed here, so that an edit made meanwhile to another field stays.
 * @param {string} title
 * @param {ModuleReply} module
 * @param {Values} values
 * @param {(changed: Values) => unknown} save
 * @param {string} record What a draft is kept under.
 */
export function editRecord(title, module, values, save, record = module.name) {
  const controls = Object.entries(module.fields).map(([name, spec]) => {
    const { element, read } = control(name, spec, name in values ? values[name] : spec.default);
    return { name, element, read, before: spec.required && !(name in values) ? null : JSON.stringify(read()) };
  });
  function submit() {
    const changed = controls.filter(({ read, before }) => JSON.stringify(read()) !== before);
    return save(Object.fromEntries(changed.map(({ name, read }) => [name, read()])));
  }
  const element = form(
    submit,
    controls.map((each) => each.element),
    h(".row", h("button.primary", "Save")),
  );
  element.dataset.draft = `record:${record}`;
  element.querySelector("[name]")?.setAttribute("autofocus", "");
  dialog(title, () => element);
}

/**
 * The server reads numbers, dates and truth values from text.
 * @param {string} name
 * @param {ModuleFieldReply} spec
 * @param {unknown} value
 * @returns {Control}
 */
function control(name, spec, value) {
  const [label, items] = [labelOf(name), [value ?? []].flat().map(String)];
  if (spec.kind === "boolean" && !spec.many && !spec.nullable) {
    const element = tick(label, name, Boolean(value));
    return { element, read: () => element.querySelector(":checked") !== null };
  }
  if (spec.many && spec.choices.length) {
    const options = [...new Set([...spec.choices, ...items])];
    const ticks = options.map((each, place) => tick(each, `${name}.${place}`, items.includes(each)));
    const read = () => options.filter((_, place) => ticks[place].querySelector(":checked"));
    return { element: h("fieldset.ticks", h("legend", label), ticks), read };
  }
  if (spec.many) {
    const area = h("textarea", { name, rows: 2 });
    area.value = items.join("\n");
    const read = () =>
      area.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
    return { element: field(`${label}, one a line`, area), read };
  }
  const input = single(name, spec, items[0] ?? "");
  input.required = spec.required && !spec.nullable;
  const isTypedNumber = () => NUMBERS.includes(spec.kind) && input.value && input.value !== items[0];
  const text = () => (isTypedNumber() ? plainNumber(input.value) : input.value);
  return {
    element: field(spec.kind === "date-time" ? `${label} (${clock.zone})` : label, input),
    read: () => (input.value === "" && spec.nullable ? null : text()),
  };
}

/**
 * @param {string} name
 * @param {ModuleFieldReply} spec
 * @param {string} text
 */
function single(name, spec, text) {
  const options = spec.kind === "boolean" ? YES_OR_NO : spec.choices;
  if (options.length) return select(name, [...(spec.nullable || !text ? [["", "—"]] : []), ...options], text);
  if (spec.kind === "string") {
    const rows = text.includes("\n") || ["text", "notes"].includes(name) ? 4 : 1;
    return Object.assign(h("textarea", { name, rows }), { value: text });
  }
  if (NUMBERS.includes(spec.kind)) return numberBox({ name, value: text });
  const type = INPUT_TYPES[spec.kind];
  // A moment comes in the user's zone, and is read in it.
  const value = spec.kind === "date-time" ? text.slice(0, 16) : text;
  return h("input", { name, type, value });
}
