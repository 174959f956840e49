// Downloading a report: every row that matches its filters, as CSV or JSON.

import { action, escaped, fill, h, number, toast } from "./dom.js";

/** Excel holds 32,767 in a cell. */
const CELL_CHARS = 32_000;
/** In many countries a spreadsheet splits at semicolons, so a cell can begin after one too. */
const FORMULA = /(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])/g;
/** Control characters, and marks that reorder or hide text. */
const HIDDEN =
  /[\p{Cc}\p{Cs}\u00ad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb\u{e0000}-\u{e007f}]/gu;

/**
 * A number as it is, and anything else as one quoted line that no spreadsheet takes for a formula.
 * The commands' `--format csv` follows the same rules.
 * @param {unknown} value
 */
export function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = (typeof value === "string" ? value : value == null ? "" : JSON.stringify(value))
    .replace(/\r?\n/g, "\\n")
    .replaceAll("\t", "\\t")
    .replace(HIDDEN, escaped)
    .replace(FORMULA, "$1'");
  return `"${(text.length > CELL_CHARS ? `${text.slice(0, CELL_CHARS)}[cut]` : text).replaceAll('"', '""')}"`;
}

/**
 * The buttons that download a report.
 * @template {{cursor: string}} Row
 * @param {string} name The file's, without its ending.
 * @param {Record<string, (row: Row) => unknown>} columns Those of the CSV. The JSON has the rows as they are.
 * @param {(after: string | null) => Promise<{rows: Row[], next: string | null}>} fetchPage
 */
export function downloads(name, columns, fetchPage) {
  const progress = h("span.soft", { role: "status" });
  const formats = {
    csv: {
      type: "text/csv",
      first: `\ufeff${Object.keys(columns).join(",")}\r\n`, // Without the mark, Excel does not read it as UTF-8.
      /** @param {Row} row */
      line: (row) => `${Object.values(columns).map((cell) => csvCell(cell(row)))}\r\n`,
      last: "",
    },
    json: {
      type: "application/json",
      first: "[",
      /** @type {(row: Row, index: number) => string} */
      line: (row, index) => `${index ? "," : ""}\n${JSON.stringify({ ...row, cursor: undefined })}`,
      last: "\n]\n",
    },
  };

  /** @param {keyof typeof formats} ending */
  async function save(ending) {
    const { type, first, line, last } = formats[ending];
    /** @type {Blob[]} A browser can keep these on disk. */
    const pages = [];
    let count = 0;
    try {
      /** @type {string | null} */
      let after = null;
      do {
        const { rows, next } = await fetchPage(after);
        pages.push(new Blob(rows.map((row) => line(row, count++))));
        fill(progress, `${number(count)} rows so far. Stay on this page.`);
        after = next;
      } while (after);
    } catch (error) {
      throw new Error(`Nothing was downloaded. ${error.name === "AbortError" ? "You left the page." : error.message}`);
    } finally {
      fill(progress);
    }
    const href = URL.createObjectURL(new Blob([first, ...pages, last], { type }));
    h("a", { href, download: `${name}.${ending}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast(`Downloaded ${number(count)} ${count === 1 ? "row" : "rows"}.`);
  }
  return [progress, action("Download CSV", () => save("csv")), action("Download JSON", () => save("json"))];
}
