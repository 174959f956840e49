// Numbers as people type them, with a decimal point or comma and with groups of thousands.

import { h } from "./dom.js";

const EXACT_DIGITS = 15;

/**
 * The number with a decimal point and no groups, such as "-1234.50". Throws with the cause unless it has one reading.
 * @param {string} typed
 */
export function plainNumber(typed) {
  const text = typed.normalize("NFKC").trim();
  const [, sign, body] = /^([-+−]?)\s*([\d.,'’ ]*\d)$/.exec(text) ?? [];
  if (!body) throw new Error(`“${text}” is not a number. Type digits only, such as 700.50 or 700,50.`);
  if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(body)) {
    const [thousands, decimal] = [body.replace(/[.,]/, ""), body.replace(",", ".")];
    const clear = decimal.endsWith("0") ? Number(decimal) : `${decimal}0`;
    throw new Error(`“${text}” could mean ${thousands} or ${Number(decimal)}. Type ${thousands} or ${clear}.`);
  }
  const [, before, mark, fraction] = /^(.*)([.,])(\d+)$/.exec(body) ?? [];
  const hasFraction = Boolean(mark) && !before.includes(mark);
  const whole = hasFraction ? before || "0" : body;
  // The second form of groups is that of India, 12,34,567.
  if (!/^(\d+|[1-9]\d{0,2}([.,'’ ])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})$/.test(whole))
    throw new Error(`“${text}” has separators that do not mark thousands. Type it without them.`);
  return `${sign && sign !== "+" ? "-" : ""}${BigInt(whole.replace(/\D/g, ""))}${hasFraction ? `.${fraction}` : ""}`;
}

/**
 * The number that was typed, exactly: a BigInt if it is too large for a Number.
 * @param {string} typed
 * @param {boolean} [mustBeWhole]
 */
export function readNumber(typed, mustBeWhole = false) {
  const plain = plainNumber(typed).replace(/\.0+$|(\.\d*[1-9])0+$/, "$1");
  if (!plain.includes(".")) return Number.isSafeInteger(Number(plain)) ? Number(plain) : BigInt(plain);
  if (mustBeWhole) throw new Error(`“${typed.trim()}” is not a whole number.`);
  if (plain.replace(/\D/g, "").replace(/^0+/, "").length > EXACT_DIGITS)
    throw new Error(`“${typed.trim()}” has more than ${EXACT_DIGITS} digits, and would be rounded.`);
  return Number(plain);
}

/**
 * A box for `readNumber`. One of type "number" would drop a comma unseen, and make 70050 of 700,50.
 * @param {import("./dom.js").Attributes} [attributes]
 */
export const numberBox = (attributes = {}) => h("input", { inputmode: "decimal", autocomplete: "off", ...attributes });
