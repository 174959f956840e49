// Who this tab is signed in as. Nothing else in the console knows how a session is held.
// The browser has one session: a cookie, and the handle that goes with it (see gateway/http/cookies.py).
// A tab stays with the user that it began with. If the browser's session becomes another user's, the tab has none.

import { pause, request } from "./transport.js";

/** @typedef {{handle: string, user: string}} Held */

const CURRENT = "remit-session";
/** Before the handle of each session that the server has yet to end. */
const ENDING = "remit-ending:";
const KEPT = "remit-kept:";
const ANSWER_MS = 10_000;
const RETRY_MS = 2000;

/** @returns {Held | null} */
const stored = () => JSON.parse(localStorage.getItem(CURRENT) ?? "null");
/** @param {string} prefix */
const keysWith = (prefix) => Object.keys(localStorage).filter((key) => key.startsWith(prefix));
/** @param {string} handle */
const headersFor = (handle) => ({ "Remit-Session": handle });

let mine = stored();
/** Why the server refuses `mine`, if it does. */
let refusal = "";

/** Announces "change" when `standing` has changed, and "ended" when the server has ended the sessions left behind. */
export const sessions = new EventTarget();

/** @returns {{state: "in" | "none" | "left" | "refused" | "replaced", user?: string, reason?: string}} */
export function standing() {
  const now = stored();
  if (!now) return { state: mine ? "left" : "none" };
  if (mine && now.user !== mine.user) return { state: "replaced", user: now.user };
  if (now.handle !== mine?.handle) [mine, refusal] = [now, ""];
  return refusal ? { state: "refused", user: now.user, reason: refusal } : { state: "in", user: now.user };
}

/** The headers that make a request this tab's user's, or null while it has no session. */
export const credentials = () => (standing().state === "in" && mine ? headersFor(mine.handle) : null);

/**
 * Notes that the server did not accept these credentials.
 * @param {Record<string, string>} sent
 * @param {string} reason
 */
export function refused(sent, reason) {
  if (JSON.stringify(sent) !== JSON.stringify(credentials())) return;
  refusal = reason;
  announce();
}

/**
 * Signs the browser in, and ends the session that it had. A failure leaves that one as it is.
 * @param {{code: string} | {token: string}} proof
 */
export async function signIn(proof) {
  const sent =
    "token" in proof ? { headers: { Authorization: `Bearer ${proof.token}` } } : { body: JSON.stringify(proof) };
  /** @type {Held} */
  const held = await request(
    "session",
    { method: "PUT", signal: AbortSignal.timeout(ANSWER_MS), ...sent },
    (response) => response.json(),
  );
  const earlier = stored();
  if (earlier) localStorage.setItem(ENDING + earlier.handle, "");
  localStorage.removeItem(ENDING + held.handle);
  localStorage.setItem(CURRENT, JSON.stringify(held));
  refusal = "";
  endLeftSessions();
}

/** Signs all tabs out at once, and forgets what was kept. The server is told as soon as it answers. */
export function signOut() {
  const held = stored();
  if (held) localStorage.setItem(ENDING + held.handle, "");
  for (const key of [CURRENT, ...keysWith(KEPT)]) localStorage.removeItem(key);
  announce();
}

export const hasSessionsToEnd = () => keysWith(ENDING).length > 0;

async function endLeftSessions() {
  for (let key; (key = keysWith(ENDING)[0]); ) {
    const headers = headersFor(key.slice(ENDING.length));
    const options = { method: "DELETE", headers, signal: AbortSignal.timeout(ANSWER_MS) };
    const isOver = await request("session", options, async () => true).catch(({ code }) => code === "unauthorized");
    if (isOver) localStorage.removeItem(key);
    else await pause(RETRY_MS);
  }
  sessions.dispatchEvent(new Event("ended"));
}

/** Values that the browser keeps for this tab's user until they sign out. */
export const kept = {
  /** @param {string} name */
  get: (name) => JSON.parse(localStorage.getItem(`${KEPT}${mine?.user}:${name}`) ?? "null"),
  /**
   * @param {string} name
   * @param {unknown} value Null removes it.
   */
  set(name, value) {
    const key = `${KEPT}${mine?.user}:${name}`;
    localStorage.removeItem(key);
    try {
      if (value !== null && stored()) localStorage.setItem(key, JSON.stringify(value));
    } catch {
      // The storage is full. The page still has what was typed.
    }
  },
};

const announce = () => sessions.dispatchEvent(new Event("change"));

addEventListener("storage", ({ key }) => (key === CURRENT || key === null) && announce());
localStorage.removeItem("remit-token"); // Earlier releases left a whole token here.
endLeftSessions();
