// The people, organisations and places in what the user's missions have read.

import { call } from "../lib/api.js";
import { empty, h, heading, number, path, table, when } from "../lib/dom.js";
import { code, destructive, finder, go, growing, link, section } from "../lib/parts.js";

/** @import { Visit } from "../lib/parts.js" */
/** @import { EntityPassage, ListedEntity } from "../lib/types" */

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { parts: [name], query, signal }) {
  if (name) return showOne(root, name, signal);
  const words = query.get("q") ?? "";
  const nothing = words
    ? empty("No entity has such a name.")
    : empty("Nothing is kept yet. With ", code("[research.entities]"), ", research keeps who and what it reads about.");
  /** @type {(each: ListedEntity) => import("../lib/dom.js").Child[]} */
  const row = (each) => [
    link(each.name, "entities", each.name),
    each.kind,
    number(each.passages),
    each.spellings.join(", "),
  ];
  /** @type {(all: ListedEntity[]) => Element} */
  const draw = (all) => (all.length ? table(["Name", "Kind", "Passages", "Also written"], all.map(row)) : nothing);
  root.append(heading("Entities", finder("Find a name", query, "entities")));
  root.append(h("div", await growing("entity_list", "entities", { query: words }, signal, draw)));
}

/**
 * @param {HTMLElement} root
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function showOne(root, name, signal) {
  const entity = await call("entity_get", { name, limit: 1 }, signal);
  const also = entity.spellings.length ? `, also written ${entity.spellings.join(", ")}` : "";
  const others = entity.related.map((each) => link(`${each.name} (${each.passages})`, "entities", each.name));
  root.append(
    heading(entity.name, link("All entities", "entities")),
    h("p.soft", `${entity.kind === "organisation" ? "An" : "A"} ${entity.kind}${also}`),
    section("Named together with", others.length ? h(".row", others) : empty("Nobody.")),
    h(".stack", await growing("entity_get", "passages", { name }, signal, (all) => all.map(card))),
  );
}

/** @param {EntityPassage} passage */
const card = ({ text, url, title, agent, mission, created }) =>
  h(
    "article.card.stack",
    /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, title || url) : url,
    h("p.text", text),
    h(
      ".row.spread",
      h(".row.soft", when(created), h("span", `read by ${agent}`), link(`mission ${mission}`, "missions", mission)),
      destructive("Forget this page", `All passages of ${url} are erased for good.`, () =>
        call("entity_forget", { url }).then(() => go(path("entities"))),
      ),
    ),
  );
