// The API, as the signed-in user. `connection` announces "lost", "found" and "signed-out".

import { clock } from "./dom.js";
import { KEYED_VERBS, OUTCOME_UNKNOWN, TRANSIENT } from "./verbs.js";

/** @typedef {import("./types").Verbs} Verbs */

const KEY = "remit-token";
const RETRY_MS = 1500;
const REMEMBERED_MS = 600_000;

export const connection = new EventTarget();
export const hasToken = () => localStorage.getItem(KEY) !== null;
export const keepToken = (token) => (token ? localStorage.setItem(KEY, token) : localStorage.removeItem(KEY));
/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Keeps integers past 2^53 exact, so that a proposal's account number is shown and sent back as it is.
 * @param {string} text
 */
export const exactly = (text) =>
  JSON.parse(text, (_, value, { source = "" } = {}) =>
    /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

export class ApiError extends Error {
  /** @param {{code: string, message: string}} failure */
  constructor({ code, message }) {
    super(message);
    this.code = code;
    this.isTransient = TRANSIENT.includes(code);
    this.isOutcomeUnknown = false;
  }
}

/** The response, if it is a success. */
export async function send(method, route, { body, signal, headers } = {}) {
  const token = hasToken() ? { Authorization: `Bearer ${localStorage.getItem(KEY)}` } : {};
  let failure = { code: "unreachable", message: "The server does not answer." };
  try {
    const response = await fetch(`api/${route}`, {
      method,
      signal,
      body: body && JSON.stringify(body),
      headers: { ...token, "Remit-Time-Zone": clock.zone, ...headers },
    });
    if (response.ok) {
      connection.dispatchEvent(new Event("found"));
      return response;
    }
    failure = (await response.json()).error ?? failure;
  } catch (error) {
    if (signal?.aborted) throw error;
  }
  const error = new ApiError(failure);
  if (error.isTransient) connection.dispatchEvent(new Event("lost"));
  if (error.code === "unauthorized" && route !== "session") connection.dispatchEvent(new Event("signed-out"));
  throw error;
}

/** The keys of the commands that are under way, or whose outcome is unknown. */
const unanswered = new Map();

/**
 * Sends one verb. A command that is sent again before its answer has come keeps its key, and so takes effect once.
 * For a verb that replies in chunks, use `whole` or `download`.
 * @template {keyof Verbs} V
 * @param {V} verb
 * @param {Verbs[V]["request"]} [fields]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Verbs[V]["reply"]>}
 */
export async function call(verb, fields = {}, signal = undefined) {
  if (!KEYED_VERBS.includes(verb) || fields.key) return exchange(verb, fields, signal);
  const request = JSON.stringify([verb, fields]);
  const earlier = unanswered.get(request);
  const key = earlier?.until > Date.now() ? earlier.key : crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);
  unanswered.set(request, { key, until: Date.now() + REMEMBERED_MS });
  try {
    const reply = await exchange(verb, { ...fields, key }, signal);
    unanswered.delete(request);
    return reply;
  } catch (error) {
    if (error instanceof ApiError && !OUTCOME_UNKNOWN.includes(error.code)) unanswered.delete(request);
    throw error;
  }
}

/** A reply that was cut to fit is fetched whole, so that nobody approves what they have not seen. */
async function exchange(verb, fields, signal) {
  const reply = exactly(await (await send("POST", verb, { body: fields, signal })).text());
  if (!reply.cut) return reply;
  return "id" in reply ? whole("get", { id: reply.id, owner: reply.user }, signal) : whole(verb, fields, signal);
}

/**
 * A reply that comes in chunks, as a Blob.
 * @template {keyof Verbs} V
 * @param {V} verb
 * @param {Verbs[V]["request"]} fields
 * @param {AbortSignal} [signal]
 */
export async function download(verb, fields, signal = undefined) {
  let chunks = [];
  for (let offset = 0; offset !== null; ) {
    const chunk = await call(verb, { ...fields, offset }, signal);
    chunks = chunks.length && chunk.sha256 !== chunks[0].sha256 ? [] : [...chunks, chunk];
    offset = chunks.length ? chunk.next : 0;
  }
  return new Blob(chunks.map((chunk) => Uint8Array.from(atob(chunk.data), (each) => each.charCodeAt(0))));
}

/**
 * A reply that comes in chunks, as JSON.
 * @type {<V extends keyof Verbs>(verb: V, fields: Verbs[V]["request"], signal?: AbortSignal) => Promise<Verbs[V]["reply"]>}
 */
export const whole = async (verb, fields, signal) => exactly(await (await download(verb, fields, signal)).text());

/**
 * Runs `work` now, and again every so often while the page shows, until `signal`. An outage only delays it.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => unknown} work
 */
export async function every(ms, signal, work) {
  while (!signal.aborted) {
    try {
      await work();
    } catch (error) {
      if (!(error.isTransient || error.code === "busy" || signal.aborted)) throw error;
    }
    do await pause(ms);
    while (document.hidden && !signal.aborted);
  }
}

/**
 * Gives `take(kind, data)` a mission's server-sent events until it ends, and resumes by itself.
 * @param {Record<string, any>} target
 * @param {AbortSignal} signal
 * @param {(kind: string, data: any) => unknown} take
 */
export async function follow(target, signal, take) {
  const headers = {};
  while (!signal.aborted) {
    try {
      const response = await send("GET", `events?${new URLSearchParams(target)}`, { signal, headers });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", part; !(part = await reader.read().catch(() => ({ done: true }))).done; ) {
        const blocks = (rest + part.value).split("\n\n");
        rest = blocks.pop();
        for (const block of blocks) {
          const { id, event, data } = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
          if (event === "end") return;
          if (event === "error") throw new ApiError(JSON.parse(data).error);
          if (id) headers["Last-Event-ID"] = id;
          if (event) take(event, exactly(data));
        }
      }
    } catch (error) {
      if (!(error.isTransient || signal.aborted)) throw error;
    }
    await pause(RETRY_MS);
  }
}
