// Proposals and questions as cards. Each item has `mission` and `owner`.

import { ApiError, call, pause } from "../lib/api.js";
import { action, badge, fill, h, path, toast, when } from "../lib/dom.js";
import { keyed } from "../lib/keyed.js";
import { isSealed } from "../lib/parts.js";
import { heldText, proposed } from "./decision_change.js";
import { proposalForm, questionForm } from "./decision_forms.js";
import { outcomeOf } from "./decision_outcome.js";

/** @typedef {import("../lib/parts.js").Session} Session */
/** @typedef {import("../lib/types").DecisionReply} DecisionReply */
/** @typedef {{mission: string, owner: string, about?: string}} Place */
/** @typedef {(import("../lib/types").ProposalReply | import("../lib/types").QuestionReply) & Place} Item */
/**
 * What a person tried to decide.
 * @typedef {{verb: "approve", feedback: string, arguments?: Record<string, unknown>} | {verb: "reject", feedback: string}
 *   | {verb: "answer", text: string} | {verb: "top_up", amounts: Record<string, number>}} Attempt
 */

const LOOK_AGAIN_MS = 2000;
/** @type {Record<string, string>} */
const TITLES = {
  outcome_unknown: "Did this happen?",
  guardrail: "A guardrail asks",
  parked: "A task is parked",
  budget: "The budget has run out",
};

/**
 * When cards move, a click that was meant for one, or the second of a double click, must not decide another.
 * @param {HTMLElement} list
 */
const settle = (list) => list.animate({ pointerEvents: ["none", "none"] }, 600);

/**
 * A list of cards, and `show(items)`. With `linked`, each card names its mission.
 * @param {Session} session
 */
export function decisions(session, { linked = false } = {}) {
  const element = h(".stack.decisions");
  new MutationObserver(() => settle(element)).observe(element, { childList: true });
  /** @type {(items: Item[]) => void} */
  const show = keyed(
    element,
    (/** @type {Item} */ item) => `${item.owner}/${item.mission}/${item.id}`,
    (item) => card(item, linked, session),
  );
  return { element, show };
}

/** @param {Item} item @param {boolean} linked @param {Session} session */
function card(item, linked, session) {
  const target = { id: item.mission, owner: item.owner };
  const title = h("h2", "tool" in item ? ["Approve ", h("code", item.tool), "?"] : (TITLES[item.kind] ?? "A question"));
  const [facts, subject, controls] = [h("dl.decision-facts"), h(".stack"), h("div")];
  const status = h(".stack.decision-status", { role: "status", tabindex: -1 });
  const element = h("article.card.stack.decision", title, facts, subject, controls, status);
  /** The last one that was, or may have been, received. @type {Attempt | null} */
  let attempt = null;
  let [wasTypedIn, isSending, isRetired, isClosed, isWatched] = [false, false, false, false, false];
  element.addEventListener("input", () => {
    wasTypedIn = true;
  });

  function remove() {
    isClosed = true;
    if (element.contains(document.activeElement)) element.closest("main")?.focus({ preventScroll: true });
    element.remove();
  }

  /**
   * Shows what was recorded. The card stays until it is dismissed, unless the reply to this person's decision confirmed it.
   * @param {DecisionReply} record
   */
  function close(record, wasConfirmed = false) {
    if (isClosed) return;
    const { state, isAsSent, sentence, details } = outcomeOf(record, attempt, session.user);
    if (isAsSent && wasConfirmed) {
      remove();
      return toast(sentence);
    }
    isClosed = true;
    const hadFocus = element.contains(document.activeElement);
    const own = attempt ? "What you sent changed nothing." : "What you typed was not sent.";
    const note = attempt?.verb === "top_up" ? "Whether your top-up was added shows in the mission's budget." : own;
    if (record.proposal) {
      fill(title, h("code", record.proposal.tool), " ", badge(state));
      fill(subject, proposed(record.proposal));
    }
    // A text that was typed stays, to be copied.
    const texts = [...controls.querySelectorAll("form textarea")].map(
      (box) => /** @type {HTMLTextAreaElement} */ (box).value,
    );
    fill(controls, !isAsSent && texts.filter(Boolean).map((text) => h("p.text.soft", `You typed: ${text}`)));
    fill(status, h("p", h("b", sentence), !isAsSent && ` ${note}`), details, h(".row", action("Dismiss", remove)));
    element.classList.add("closed");
    if (element.parentElement) settle(element.parentElement);
    if (hadFocus) status.focus({ preventScroll: true });
  }

  const look = () => call("decision", { ...target, item: item.id });

  /** Asks how the item stands until it is closed, or the card has left the page. */
  async function watch() {
    if (isWatched) return;
    isWatched = true;
    while (element.isConnected && !isClosed) {
      const record = await look().catch((error) =>
        isRetired && ["not_found", "forbidden"].includes(error.code) ? { open: false } : null,
      );
      if (record && !record.open && !isSending) close(record);
      else await pause(LOOK_AGAIN_MS);
    }
  }

  /**
   * Gives how the item stands after it, if that is known.
   * @param {Attempt} sent
   * @returns {Promise<DecisionReply | null>}
   */
  async function send(sent) {
    if (sent.verb === "top_up") {
      await call("top_up", { ...target, ...sent.amounts });
      remove();
      toast(
        `Topped up: ${Object.entries(sent.amounts)
          .map(([name, amount]) => `${name} ${amount}`)
          .join(", ")}.`,
      );
      return null;
    }
    if (sent.verb === "answer") {
      await call("answer", { ...target, question: item.id, text: sent.text });
      return look().catch(() => null);
    }
    const { verb, ...fields } = sent;
    const { proposals } = await call(verb, { ...target, proposal: item.id, ...fields });
    const proposal = proposals.find(({ id }) => id === item.id);
    return proposal ? { open: proposal.state === "pending", proposal } : null;
  }

  /** @param {Attempt} sent */
  async function decide(sent) {
    const earlier = attempt;
    [attempt, isSending] = [sent, true];
    fill(status);
    try {
      const record = await send(sent);
      if (record && !record.open) return close(record, true);
      fill(status, h("p.soft", "It was sent. This card will show what was recorded."));
      watch();
    } catch (error) {
      const isUnknown = !(error instanceof ApiError) || error.isOutcomeUnknown;
      if (isUnknown) {
        watch();
        throw new Error("No reply came, so this may have taken effect. This card will show what was recorded.");
      }
      const record = error.code === "conflict" ? await look().catch(() => null) : null;
      if (record && !record.open) return close(record);
      attempt = earlier;
      if (isRetired) watch();
      throw error;
    } finally {
      isSending = false;
    }
  }

  /** The item has left the list. Whoever was at work on it learns what became of it. */
  function retire() {
    isRetired = true;
    if (isSending || isClosed) return;
    if (attempt || wasTypedIn || element.querySelector(".editor")) watch();
    else remove();
  }

  /** @type {boolean | undefined} */
  let wasYours;
  /** @param {Item} now */
  function update(now) {
    if (isClosed) return;
    const isLocked = now.sealed || isSealed(session, now.owner);
    fill(facts, factsOf(now, linked, session, isLocked));
    if (isLocked) return void fill(subject, h("p.soft", whereToDecide(now, session)));
    fill(
      subject,
      subjectOf(now),
      !now.yours && h("p", badge("pending", "not yours to decide"), ` It waits for ${deciders(now)}.`),
    );
    if (wasYours !== now.yours)
      fill(controls, "tool" in now ? proposalForm(now, decide) : now.yours && questionForm(now, decide));
    wasYours = now.yours;
  }
  return { element, update, retire };
}

/** @param {Item} item @param {boolean} linked @param {Session} session @param {boolean} isLocked */
function factsOf(item, linked, session, isLocked) {
  const href = `${path("missions", item.mission)}?${new URLSearchParams({ owner: item.owner })}`;
  const facts = {
    Mission: linked && [
      item.about ? `${item.about} · ` : [h("code", item.mission), " · "],
      h("a", { href }, "Open the mission"),
    ],
    "Asked by": [
      h("b", item.chain.join(" → ")),
      item.owner !== session.user && ` for ${item.owner}`,
      " · ",
      when(item.asked),
    ],
    Why: "tool" in item && !isLocked && (item.reason || `Every call of ${item.tool} by ${item.agent} needs approval.`),
    Expires: "tool" in item && item.expires && when(item.expires),
  };
  return Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd", [value])]);
}

/** @param {Item} item */
function subjectOf(item) {
  if (!("tool" in item)) return [h("p.text", item.text), item.kind === "guardrail" && item.yours && heldText(item)];
  return [item.rationale !== "" && h("p.text", h("span.soft", `${item.agent} says: `), item.rationale), proposed(item)];
}

/** @param {Item} item */
function deciders({ approvers, owner }) {
  if (!approvers) return `someone who may fund the missions of ${owner}`;
  const others = approvers.who.map((name) =>
    name === "*" ? "any other user" : name.replace(/^role:/, "anyone with the role "),
  );
  return [...(approvers.owner ? [owner] : []), ...others].join(" or ");
}

/** @param {Item} item @param {Session} session */
function whereToDecide(item, session) {
  if (item.owner !== session.user)
    return `${item.owner} keeps their key on their own devices, so this server can neither show this nor take your decision. Ask ${item.owner} to settle it on a device.`;
  return item.yours ? "Decide it on one of your devices." : `It waits for ${deciders(item)}.`;
}
