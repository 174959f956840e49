// Who this tab is signed in as. Nothing else in the console knows how a session is held.
// The browser has one session: a cookie, and the handle that goes with it (see gateway/http/cookies.py).
// A tab stays with the user that it began with. If the browser's session becomes another user's, the tab has none.

import { pause, request } from "./transport.js";

/** @typedef {{handle: string, user: string}} Held */

const CURRENT = "remit-session";
/** Before the handle of each session that the server has yet to end. */
const ENDING = "remit-ending:";
const KEPT = "remit-kept:";
const FLOW = "remit-oidc";
const ANSWER_MS = 10_000;
const PROVIDER_MS = 25_000;
const RETRY_MS = 2000;

/** @returns {Held | null} */
const stored = () => JSON.parse(localStorage.getItem(CURRENT) ?? "null");
/** @param {Response} response */
const asJson = (response) => response.json();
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
  hold(await request("session", { method: "PUT", signal: AbortSignal.timeout(ANSWER_MS), ...sent }, asJson));
}

/** The host of the company's OpenID provider, or null if there is none. */
export const providerName = () =>
  request("oidc", { signal: AbortSignal.timeout(ANSWER_MS) }, asJson).then(({ provider }) => provider);

/** Leaves for the provider. This tab keeps what proves, on its return, that it began the sign-in. */
export async function beginAtProvider() {
  const begun = await request("oidc", { method: "POST", signal: AbortSignal.timeout(PROVIDER_MS) }, asJson);
  if (new URL(begun.console).origin !== location.origin) return location.assign(begun.console + location.hash);
  sessionStorage.setItem(FLOW, JSON.stringify({ ...begun, page: location.hash }));
  location.assign(begun.url);
}

/** If the provider has just sent the browser back, puts the earlier address back and signs in. Else gives null. */
export function finishAtProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return null;
  const flow = JSON.parse(sessionStorage.getItem(FLOW) ?? "{}");
  sessionStorage.removeItem(FLOW);
  history.replaceState(null, "", location.pathname + (flow.page ?? ""));
  if (answer.get("state") !== flow.state) return Promise.reject(new Error("this tab did not begin that sign-in"));
  if (!answer.has("code"))
    return Promise.reject(new Error(`the provider refused: ${answer.get("error_description") ?? answer.get("error")}`));
  const body = JSON.stringify({ code: answer.get("code"), code_verifier: flow.code_verifier, nonce: flow.nonce });
  return request("oidc", { method: "PUT", body, signal: AbortSignal.timeout(PROVIDER_MS) }, asJson).then(hold);
}

/** @param {Held} held */
function hold(held) {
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
