// The keys that a zero-knowledge user has lent to workers. Their devices end a grant, and their server records its uses.

import { call } from "../lib/api.js";
import { badge, empty, h, heading, table, when } from "../lib/dom.js";
import { code, destructive, growing, link, properties, refresh, tags } from "../lib/parts.js";

/** @import { Visit } from "../lib/parts.js" */
/** @import { GrantReply, GrantUseReply } from "../lib/types" */

const ENDS = ["expired", "revoked", "ended with its mission"];

/** @param {number} seconds */
const at = (seconds) => when(new Date(seconds * 1000).toISOString());

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { session, signal }) {
  root.append(heading("Grants"));
  const { grants, on_device } = await call("grant_list", {}, signal);
  if (!on_device && !session.zero_knowledge) {
    return root.append(
      empty(
        "You need no grants: this server holds your key, so its workers can run your missions. Grants are for those who keep their key on their own devices; see ",
        code("remit device --help"),
        ".",
      ),
    );
  }
  if (!grants.length)
    return root.append(
      empty(
        "No worker holds a key of yours. Run ",
        code("remit grant add"),
        " on a device to have a mission or schedule run while it is off.",
      ),
    );
  root.append(
    h(
      ".tiles",
      grants.map((grant) => card(grant, on_device)),
    ),
    h("h2", "Uses and refusals"),
  );
  if (on_device)
    return root.append(
      empty("Your server records them. See this page in its console, or run ", code("remit grant ls"), "."),
    );
  /** @param {GrantUseReply} use */
  const row = (use) => [
    at(use.at),
    code(use.grant),
    use.what,
    use.refusal
      ? [badge("denied", "refused"), " ", use.refusal]
      : ENDS.includes(use.what)
        ? badge("ended")
        : badge("ok", "allowed"),
  ];
  root.append(
    await growing("grant_audit", "audit", {}, signal, (uses) =>
      uses.length ? table(["Time", "Grant", "What", "Outcome"], uses.map(row)) : empty("No grant was used yet."),
    ),
  );
}

/**
 * @param {GrantReply} grant
 * @param {boolean} onDevice
 */
function card({ id, state, worker, fingerprint, mission, schedule, records, until }, onDevice) {
  const revoke = onDevice
    ? h(
        ".row",
        destructive("Revoke", `${worker} loses these keys at this device's next sync, and the work comes back.`, () =>
          call("grant_revoke", { id }).then(refresh),
        ),
      )
    : h("p.soft", "Revoke it on one of your devices.");
  const facts = {
    Grant: code(id),
    Mission: mission && link(mission, "missions", mission),
    Schedule: schedule && link(schedule, "schedules", schedule),
    Records: tags(records) || "None",
    Until: at(until),
    Fingerprint: code(fingerprint),
  };
  return h(
    "article.card.stack",
    h(".row.spread", h("h2", worker), badge(state === "live" ? "active" : state, state)),
    properties(facts),
    state === "live" && revoke,
  );
}
