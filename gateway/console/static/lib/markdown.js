// A model's Markdown as elements. `marked` only splits it into tokens: HTML stays text, and no image is loaded.

import { action, h, toast } from "./dom.js";
import { Marked } from "./vendor/marked.esm.js";

/** @typedef {import("./vendor/marked.esm.js").MarkedToken} Token */
/** @typedef {import("./vendor/marked.esm.js").Tokens.TableCell} Cell */
/** @typedef {Node | string | false | null | Shown[]} Shown */
/**
 * @typedef {object} Options
 * @property {string[]} [links] The only addresses that become links. Others are written out.
 * @property {(text: string) => Shown} [decorate] Is given each run of text outside code.
 */

const MAX_CHARS = 200_000;
/** The lexer's time grows with the square of the marks in one paragraph. */
const MAX_MARKS = 2000;
// Without definitions, a line such as `[1]: https://...` stays in view.
const reader = new Marked({ gfm: true, breaks: true, tokenizer: { def: () => undefined } });

/** @type {(text: string, options?: Options) => HTMLElement} */
export function markdown(text, options = {}) {
  try {
    if (isAffordable(text)) return h(".markdown", all(reader.lexer(text), options));
  } catch {
    // It is nested too deeply.
  }
  return h(".markdown", h("p.text", options.decorate?.(text) ?? text));
}

/** @param {string} text */
const isAffordable = (text) =>
  text.length <= MAX_CHARS && text.split("\n\n").every((part) => part.split(/[*_~[<>`]/).length <= MAX_MARKS);

/** @type {(text: string, label: string) => HTMLElement | false} Browsers have no clipboard on plain HTTP. */
export const copyButton = (text, label) =>
  isSecureContext && action(label, () => navigator.clipboard.writeText(text).then(() => toast("Copied.")), "quiet");

/** @type {(tokens: import("./vendor/marked.esm.js").Token[], options: Options) => Shown[]} */
const all = (tokens, options) => tokens.map((token) => one(/** @type {Token} */ (token), options));

/** @type {(token: Token, options: Options) => Shown} */
function one(token, options) {
  const inner = () => all(("tokens" in token && token.tokens) || [], options);
  switch (token.type) {
    case "space":
      return null;
    case "text":
      return token.tokens ? inner() : (options.decorate?.(decoded(token.text)) ?? decoded(token.text));
    case "escape":
      return token.text;
    case "paragraph":
      return h("p", { dir: "auto" }, inner());
    case "heading": // The page has the first two levels.
      return h(`h${Math.min(token.depth + 2, 6)}`, { dir: "auto" }, inner());
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return h(token.type, inner());
    case "br":
    case "hr":
      return h(token.type);
    case "codespan":
      return h("code", token.text);
    case "code":
      return h(
        ".code",
        h(".row.spread", h("span.soft", token.lang ?? ""), copyButton(token.text, "Copy code")),
        h("pre", h("code", token.text)),
      );
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.ordered && token.start }, all(token.items, options));
    case "list_item":
      return h("li", inner());
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table": {
      /** @type {(cells: Cell[]) => HTMLElement} */
      const row = (cells) =>
        h(
          "tr",
          cells.map(({ header, align, tokens }) =>
            h(header ? "th" : "td", { style: { textAlign: align ?? "" } }, all(tokens, options)),
          ),
        );
      const table = h("table", h("thead", row(token.header)), h("tbody", token.rows.map(row)));
      return h(".wide", { tabindex: 0, role: "group", "aria-label": "Table" }, table);
    }
    case "link":
    case "image": {
      const { href, text } = token;
      if (token.type === "link" && /^https?:\/\//i.test(href) && options.links?.includes(href))
        return h("a", { href, title: href, target: "_blank", rel: "noreferrer" }, inner());
      return token.type === "link" && token.autolink ? text : [inner(), h("span.soft", ` (${href})`)];
    }
    case "html":
      if (/^<br ?\/?>$/i.test(token.raw)) return h("br");
      return h(token.block ? "p.text" : "span", options.decorate?.(token.raw) ?? token.raw);
    default:
      return token.raw;
  }
}

/** @type {Record<string, string>} */
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0", ndash: "–", mdash: "—" };
/** @param {string} text */
const decoded = (text) => text.replace(/&(amp|lt|gt|quot|apos|nbsp|[nm]dash);/g, (_, name) => ENTITIES[name]);
