// The user's own keys and switches for outside search services.

import { call } from "../lib/api.js";
import { badge, empty, field, form, h, heading, toast } from "../lib/dom.js";
import { code, destructive, tick } from "../lib/parts.js";

/** @import { Visit } from "../lib/parts.js" */
/** @import { ProviderReply } from "../lib/types" */

const USES = {
  science: "First for science",
  first: "Before your own search",
  fallback: "When your own search finds nothing",
  answers: "For cited answers",
  reading: "For pages that cannot be read otherwise",
};

/** @param {ProviderReply} account */
const isOpen = (account) => account.allowed !== false || account.has_key;
/** @param {ProviderReply} account */
const nameOf = ({ provider }) => provider[0].toUpperCase() + provider.slice(1);

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { signal }) {
  root.append(
    heading("Search services"),
    h(
      "p.soft",
      "An outside service sees what you switch it on for. Each is off until you store your own key and choose a use.",
    ),
  );
  const { providers } = await call("provider_list", {}, signal);
  const { open = [], closed = [] } = Object.groupBy(providers, (each) => (isOpen(each) ? "open" : "closed"));
  root.append(
    open.length ? h(".tiles", open.map(card)) : empty("No outside service is open to you, so none gets your searches."),
  );
  if (closed.length)
    root.append(
      h(
        "p.soft",
        `Not open to you: ${closed.map(nameOf).join(", ")}. An operator opens one under `,
        code("[research.providers]"),
        ".",
      ),
    );
}

/** @param {ProviderReply} account */
function card(account) {
  const { provider, has_key, uses, possible_uses, allowed } = account;
  /** @param {Record<string, string>} typed */
  async function save({ key, ...ticked }) {
    await call("provider_set", {
      provider,
      key: key.trim() || undefined,
      uses: possible_uses.filter((use) => use in ticked),
    });
    toast(`${nameOf(account)} is saved.`);
    await redraw();
  }
  // Only this card, so that a key typed into another stays.
  async function redraw() {
    const { providers } = await call("provider_list");
    element.replaceWith(...providers.filter((each) => each.provider === provider && isOpen(each)).map(card));
  }
  const input = h("input", {
    name: "key",
    type: "password",
    autocomplete: "off",
    required: !has_key,
    placeholder: has_key && "Stored, and never shown",
  });
  const remove = () => call("provider_remove", { provider }).then(redraw);
  const state = allowed
    ? uses.length
      ? badge("active", "on")
      : badge("off")
    : badge(allowed === false ? "denied" : "pending", "not allowed");
  const element = h(
    "section.card.stack",
    h(".row.spread", h("h2", nameOf(account)), state),
    !allowed &&
      h(
        "p.soft",
        "It gets none of your searches until an operator opens it to you under ",
        code("[research.providers]"),
        ".",
      ),
    form(
      save,
      field("API key", input),
      h(
        "div",
        possible_uses.map((use) => tick(USES[use], use, uses.includes(use))),
      ),
      h(
        ".row",
        h("button.primary", "Save"),
        has_key && destructive("Remove key", `Your key is erased, and ${nameOf(account)} is switched off.`, remove),
      ),
    ),
  );
  return element;
}
