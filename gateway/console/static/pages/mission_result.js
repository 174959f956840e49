// How a mission ended: its answer, sources and files. Only the address of a verified citation becomes a link.

import { download } from "../lib/api.js";
import { action, badge, h, json, number, problem, when } from "../lib/dom.js";

const FOOTNOTE = /^\[\^([^\]\s]{1,20})\]:[ \t]*(.*)\n?/gm;
const MARK = /(\[\^[^\]\s]{1,20}\]|\[unverified\]|\[snippet only\])/;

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
  const file = ({ name, size }) => action(`${name} (${number(size)} bytes)`, () => save({ id, owner: user, name }));
  return [
    doubled.map(problem),
    error && problem({ message: error.message || error.code }),
    result &&
      h(
        ".card.stack.result",
        h("h2", result.partial ? "Partial result" : "Result"),
        answer(result),
        result.truncated && h("p.soft", "The model reached its output limit, so this answer is incomplete."),
        result.artifacts.length > 0 && h(".row", result.artifacts.map(file)),
      ),
    outages.map(({ message, next_try: next }) =>
      h("p.soft", { role: "status" }, `Waiting for the model: ${message}. Next try: `, when(next)),
    ),
    leftOut.map(({ message }) => h("p.soft", { role: "note" }, message)),
  ];
}

function answer({ text, data, citations }) {
  const isStructured = data != null && (!text || /^\s*[[{]/.test(text));
  const shownData = data != null && h("details", { open: isStructured }, h("summary", "Data"), json(data));
  if (isStructured) return [shownData, sources([], citations)];
  if (!citations.length) return [h("p.text", text), shownData];
  return [
    h("p.text", marked(text.replace(FOOTNOTE, "").trim())),
    sources([...text.matchAll(FOOTNOTE)], citations),
    shownData,
  ];
}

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

function sources(footnotes, citations) {
  const unnoted = new Set(citations);
  const noted = footnotes.map(([, label, text]) => {
    const [address] = text.split(" ", 1);
    const citation = citations.find((each) => each.url === address);
    unnoted.delete(citation);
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

/** As plain bytes: a page that an agent wrote must never open with the console's origin. */
async function save(request) {
  const href = URL.createObjectURL(new Blob([await download("file", request)], { type: "application/octet-stream" }));
  h("a", { href, download: request.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
