// All that waits for the user, oldest mission first.

import { call, every } from "../lib/api.js";
import { action, empty, fill, h, heading } from "../lib/dom.js";
import { decisions } from "./decisions.js";

const PAGE = 25;

/** @param {HTMLElement} root @param {import("../lib/parts.js").Visit} visit */
export async function show(root, { session, signal }) {
  const cards = decisions(session, { linked: true });
  const nothing = empty("Nothing waits for you. Proposals and questions from agents appear here.");
  let [pages, asked] = [1, 0];

  async function load() {
    const mine = ++asked;
    const items = [];
    /** @type {string | null | undefined} */
    let after;
    for (let count = 0; count < pages && after !== null; count++) {
      /** @type {import("../lib/types").InboxPage} */
      const page = await call("inbox", { limit: PAGE, after }, signal);
      items.push(...page.items);
      after = page.next;
    }
    if (mine !== asked) return;
    cards.show(items);
    [nothing.hidden, more.hidden] = [items.length > 0, !after];
  }

  const more = action("Show more", () => {
    pages++;
    return load();
  });
  [nothing.hidden, more.hidden] = [true, true];
  fill(root, heading("Inbox"), cards.element, nothing, h(".row", more));
  await every(2000, signal, load);
}
