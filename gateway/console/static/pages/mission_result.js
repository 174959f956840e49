// How a mission ended: its answer, sources and files. Only the address of a verified citation becomes a link.

import { badge, h, json, problem, when } from "../lib/dom.js";
import { storedFiles } from "../lib/files.js";
import { markdown } from "../lib/markdown.js";

/** @typedef {import("../lib/types").CitationReply} Citation */

/** The first alternative passes over a block of code. */
const FOOTNOTE = /^```[\s\S]*?^```|^\[\^([^\]\s]{1,20})\]:[ \t]*(.*)\n?/gm;
const MARK = /(\[\^[^\]\s]{1,20}\]|\[unverified\]|\[snippet only\])/;

/** @param {import("../lib/types").Mission} mission */
export function outcome({
  id,
  user,
  result,
  error,
  erased,
  outages = [],
  left_out: leftOut = [],
  double_writes: doubled = [],
}) {
  if (erased) return h("p.soft", `Erased by ${erased.by} on `, when(erased.at), ". Its content is gone.");
  return [
    doubled.map(problem),
    error && problem({ message: error.message || error.code }),
    result &&
      h(
        ".card.stack.result",
        h(result.partial ? "h2.partial" : "h2", result.partial ? "Partial result" : "Result"),
        answer(result),
        result.truncated && h("p.soft", "The model reached its output limit, so this answer is incomplete."),
        storedFiles({ id, owner: user }, result.artifacts),
      ),
    outages.map(({ message, next_try: next }) =>
      h("p.soft", { role: "status" }, `Waiting for the model: ${message}. Next try: `, when(next)),
    ),
    leftOut.map(({ message }) => h("p.soft", { role: "note" }, message)),
  ];
}

/** @param {import("../lib/types").ResultReply} result */
function answer({ text, data, citations }) {
  const isStructured = data != null && (!text || /^\s*[[{]/.test(text));
  const shownData = data != null && h("details", { open: isStructured }, h("summary", "Data"), json(data));
  if (isStructured) return [shownData, sources([], citations)];
  if (!citations.length) return [markdown(text), shownData];
  const links = citations.filter((each) => each.verified).map((each) => each.url);
  const body = text.replace(FOOTNOTE, (whole, label) => (label ? "" : whole));
  return [
    markdown(body, { links, decorate: marked }),
    sources(
      [...text.matchAll(FOOTNOTE)].filter(([, label]) => label),
      citations,
    ),
    shownData,
  ];
}

/** @param {string} text */
const marked = (text) =>
  text
    .split(MARK)
    .map((piece, index) =>
      index % 2 === 0
        ? piece
        : piece[1] === "^"
          ? h("sup", `[${piece.slice(2, -1)}]`)
          : badge("unverified", piece.slice(1, -1)),
    );

/** @type {(footnotes: string[][], citations: Citation[]) => HTMLElement | false} */
function sources(footnotes, citations) {
  const unnoted = new Set(citations);
  const noted = footnotes.map(([, label, text]) => {
    const [address] = text.split(" ", 1);
    const citation = citations.find((each) => each.url === address);
    if (citation) unnoted.delete(citation);
    const rest = h(
      "p.text.soft",
      citation
        ? text
            .slice(address.length)
            .replace(/\[(unverified|snippet only)\]/g, "")
            .trim()
        : marked(text),
    );
    return h("li", h("span.soft", `[${label}]`), h("div", citation && source(citation), rest));
  });
  const others = [...unnoted].map((citation) => h("li", h("span.soft", "•"), h("div", source(citation))));
  return citations.length > 0 && h("ul.sources", { "aria-label": "Sources" }, noted, others);
}

/** @param {Citation} citation */
function source({ url, title, verified, retrieved, snippet, unreadable, unverified, seen_by: services }) {
  const address =
    verified && /^https?:\/\//i.test(url)
      ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url)
      : h("span", url || "No source");
  return [
    h(
      ".row",
      title && h("b", title),
      address,
      badge(verified ? "verified" : "unverified"),
      services && badge("pending", `outside service: ${services}`),
    ),
    unreadable && h("p.soft", "The page could not be read."),
    snippet && h("p.soft", retrieved ? "A quotation is only in a search's snippet." : "Only a snippet of it was seen."),
    url && !retrieved && !snippet && h("p.soft", "It was not retrieved."),
    unverified.map((quotation) => h("p.soft", `“${quotation}” was not found.`)),
  ];
}
