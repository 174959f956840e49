// A form made from a JSON Schema. A value that nobody touched is given back exactly as it came.

import { exactly } from "./api.js";
import { action, fill, h } from "./dom.js";
import { numberBox, plainNumber, readNumber } from "./numbers.js";

/** @typedef {Record<string, any>} Schema */
/** @typedef {{element: HTMLElement, read: () => unknown}} Control `read` gives undefined for a value that is left out. */
/** @typedef {{name: string, schema: Schema, value: any, isRequired: boolean, root: Schema, depth: number}} Slot */

const MOST_DEPTH = 4;
const MOST_ITEMS = 50;
let fieldCount = 0;

/** A value that cannot be read, and the box that holds it. */
export class FieldError extends Error {
  /** @param {string} message @param {HTMLElement} box */
  constructor(message, box) {
    super(message);
    this.box = box;
  }
}

/** @param {unknown} one @param {unknown} other */
export const isSame = (one, other) => canonical(one) === canonical(other);
/** @param {unknown} value */
const canonical = (value) =>
  JSON.stringify(value, (_, each) =>
    each?.constructor === Object ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each,
  );

/**
 * The fields of an object. `read` throws a FieldError. The server checks all else that the schema asks.
 * @param {Schema | null | undefined} schema
 * @param {Record<string, unknown>} value
 */
export function schemaForm(schema, value) {
  const root = schema ?? {};
  return fields({ name: "", schema: resolved(root, root), value, isRequired: true, root, depth: 0 });
}

/**
 * The schema without its references, and with "this or null" as `nullable`.
 * @param {any} schema
 * @param {Schema} root
 * @returns {Schema}
 */
function resolved(schema, root, hops = 0) {
  if (typeof schema !== "object" || !schema || hops > 8) return {};
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  /** @param {unknown} other */
  const next = (other) => resolved(other, root, hops + 1);
  if (typeof $ref === "string") {
    const steps = $ref.split("/").slice(1);
    return { ...next(steps.reduce((at, step) => at?.[step], root)), ...own };
  }
  if (allOf?.length === 1) return { ...next(allOf[0]), ...own };
  /** @type {Schema[] | undefined} */
  const ways =
    (anyOf ?? oneOf)?.map(next) ??
    (Array.isArray(own.type) ? own.type.map((/** @type {string} */ type) => ({ type })) : undefined);
  if (!ways || own.properties) return "const" in own ? { ...own, enum: [own.const] } : own;
  const real = ways.filter((way) => way.type !== "null");
  const rest = { ...own, type: Array.isArray(own.type) ? undefined : own.type, nullable: real.length < ways.length };
  if (real.length === 1) return { ...real[0], ...rest, type: real[0].type ?? rest.type };
  if (real.every((way) => way.enum)) return { ...rest, enum: real.flatMap((way) => way.enum) };
  // Pydantic describes a Decimal as a number or a text of digits.
  const isDecimal = real.length === 2 && real[0].type === "number" && real[1].pattern?.includes("\\d");
  return isDecimal ? { ...rest, type: "string", format: "decimal" } : { ...rest, type: "several" };
}

/** @param {Slot} slot @returns {Control} */
function control(slot) {
  const { schema, value, depth } = slot;
  const found = value == null ? undefined : Array.isArray(value) ? "array" : (typeof value).replace("bigint", "number");
  const type = schema.type ?? found;
  const fits = !found || found === type.replace("integer", "number");
  if (schema.enum || (type === "boolean" && fits)) return choice(slot, schema.enum ?? [true, false]);
  if (schema.format === "decimal") return number(slot, "A number", plainNumber);
  if (!fits) return asJson(slot);
  if (type === "integer") return number(slot, "A whole number", (text) => readNumber(text, true));
  if (type === "number") return number(slot, "A number", readNumber);
  if (type === "string") return typed(slot, textBox(value ?? ""), schema.format, (text) => text);
  if (type === "object" && depth < MOST_DEPTH) return group(slot, fields);
  if (type === "array" && depth < MOST_DEPTH && !schema.prefixItems && (value?.length ?? 0) <= MOST_ITEMS)
    return group(slot, items);
  return asJson(slot);
}

/** @param {string} text */
function textBox(text) {
  const box = h("textarea", { rows: Math.min(8, text.split("\n").length + Math.floor(text.length / 80)) });
  box.value = text;
  return box;
}

/** @param {Slot} slot @param {string} hint @param {(text: string) => unknown} parse */
function number(slot, hint, parse) {
  const { minimum, exclusiveMinimum, maximum, exclusiveMaximum } = slot.schema;
  const bounds = { "at least": minimum, above: exclusiveMinimum, "at most": maximum, below: exclusiveMaximum };
  const said = Object.entries(bounds).flatMap(([words, bound]) =>
    typeof bound === "number" ? `${words} ${bound}` : [],
  );
  return typed(slot, numberBox({ value: String(slot.value ?? "") }), [hint, ...said].join(", "), parse);
}

/** @param {Slot} slot */
function asJson(slot) {
  return typed(slot, textBox(JSON.stringify(slot.value, null, 1) ?? ""), 'As JSON, such as 5 or "text"', (text) => {
    try {
      return exactly(text.trim());
    } catch {
      throw new Error('This is not JSON. A text needs "quotes", and a number a decimal point.');
    }
  });
}

/** @param {Slot} slot @param {unknown[]} allowed */
function choice(slot, allowed) {
  const { value, isRequired, schema } = slot;
  const all = value == null || allowed.some((each) => isSame(each, value)) ? allowed : [value, ...allowed];
  /** @param {unknown} each */
  const word = (each) =>
    typeof each === "boolean" ? ["no", "yes"][+each] : typeof each === "string" ? each : canonical(each);
  const box = h(
    "select",
    (value == null || !isRequired || Boolean(schema.nullable)) && h("option", { value: "" }, "not set"),
    all.map((each, index) => h("option", { value: index, selected: isSame(each, value) }, word(each))),
  );
  return typed(slot, box, "", (index) => all[Number(index)]);
}

/**
 * One labelled box.
 * @param {Slot} slot
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} box
 * @param {string | undefined} hint
 * @param {(text: string) => unknown} parse
 * @returns {Control}
 */
function typed({ name, schema, value, isRequired }, box, hint, parse) {
  const initial = box.value;
  const absent = schema.default == null ? "optional" : `${canonical(schema.default)} if left empty`;
  const notes = [schema.description, hint, !isRequired && absent].filter(Boolean).join(" · ");
  box.id = `argument-${++fieldCount}`;
  if (notes) box.setAttribute("aria-describedby", `${box.id}-note`);
  const isText = schema.type ? schema.type === "string" && !schema.format && !schema.enum : typeof value === "string";

  function read() {
    if (box.value === initial && (value !== undefined || !isRequired)) return value;
    if (box.value.trim() || (isText && (isRequired || box.value || value != null))) return parse(box.value);
    if (schema.nullable) return value === undefined && !isRequired ? undefined : null;
    if (isRequired) throw new Error("It needs a value.");
    return undefined;
  }
  return {
    element: h(
      ".argument",
      h("label", { for: box.id }, name),
      box,
      notes !== "" && h("small.soft", { id: `${box.id}-note` }, notes),
    ),
    read() {
      box.ariaInvalid = null;
      try {
        return read();
      } catch (error) {
        box.ariaInvalid = "true";
        throw new FieldError(`${name}: ${/** @type {Error} */ (error).message}`, box);
      }
    },
  };
}

/** @param {HTMLElement} element */
export const focusIn = (element) =>
  /** @type {HTMLElement | null} */ (element.querySelector("input, textarea, select, button"))?.focus();
/** @param {HTMLElement} element */
const announce = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

/**
 * An object or a list under its name. One that is not there is made only when asked for, since a schema may contain itself.
 * @param {Slot} slot
 * @param {(slot: Slot) => Control} make
 * @returns {Control}
 */
function group(slot, make) {
  const { name, schema, value } = slot;
  let inner = value != null || (slot.isRequired && !schema.nullable) ? make(slot) : null;
  const body = h("div");
  const element = h(
    "fieldset.stack",
    h("legend", name),
    Boolean(schema.description) && h("small.soft", schema.description),
    body,
  );
  const toggle = () => {
    inner = inner ? null : make(slot);
    draw();
    focusIn(body);
    announce(element);
  };
  function draw() {
    const mayLack = !slot.isRequired || Boolean(schema.nullable);
    fill(body, inner?.element, mayLack && action(`${inner ? "Leave out" : "Set"} ${name}`, toggle, "quiet"));
  }
  draw();
  return { element, read: () => (inner ? inner.read() : value == null ? value : slot.isRequired ? null : undefined) };
}

/** @param {Slot} slot */
function fields({ schema, value, root, depth }) {
  const given = new Map(Object.entries(value ?? {}));
  const known = new Map(Object.entries(schema.properties ?? {}));
  /** @type {Map<string, Control>} */
  const controls = new Map();
  const list = h(".arguments");
  /** @param {string} name */
  function add(name) {
    const own = resolved(known.get(name) ?? schema.additionalProperties, root);
    const isRequired = Boolean(schema.required?.includes?.(name));
    const made = control({ name, schema: own, value: given.get(name), isRequired, root, depth: depth + 1 });
    controls.set(name, made);
    return list.appendChild(made.element);
  }
  for (const name of new Set([...known.keys(), ...given.keys()])) add(name);

  const newName = h("input", { "aria-label": "Name of another field", placeholder: "Name of another field" });
  const another = action("Add field", () => {
    const name = newName.value.trim();
    if (!name) return newName.focus();
    newName.value = "";
    focusIn(controls.get(name)?.element ?? add(name));
  });
  return {
    element: h(
      ".stack",
      list,
      Boolean(schema.additionalProperties ?? !schema.properties) && h(".row", newName, another),
    ),
    read: () =>
      Object.fromEntries(
        [...controls].map(([name, each]) => [name, each.read()]).filter(([, each]) => each !== undefined),
      ),
  };
}

/** @param {Slot} slot @returns {Control} */
function items({ name, schema, value, root, depth }) {
  /** @type {Set<Control>} */
  const controls = new Set();
  const list = h(".stack");
  let count = 0;
  /** @param {unknown} item */
  function add(item) {
    const label = `${name} ${++count}`;
    const own = resolved(schema.items, root);
    const made = control({ name: label, schema: own, value: item, isRequired: true, root, depth: depth + 1 });
    const remove = action(
      "Remove",
      () => {
        controls.delete(made);
        row.remove();
        more.focus();
        announce(list);
      },
      "quiet",
    );
    remove.ariaLabel = `Remove ${label}`;
    const row = list.appendChild(h(".argument-item", made.element, remove));
    controls.add(made);
    return row;
  }
  const more = action(`Add to ${name}`, () => {
    focusIn(add(undefined));
    announce(list);
  });
  for (const item of value ?? []) add(item);
  return { element: h(".stack", list, h(".row", more)), read: () => [...controls].map((each) => each.read()) };
}
