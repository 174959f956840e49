// The API, as the signed-in user. `connection` announces "lost" and "found", and "stale" when `staleBecause` has changed.

import { clock } from "./dom.js";
import { listen } from "./live.js";
import { credentials, kept, refused } from "./session.js";
import { ApiError, newKey, pause, request } from "./transport.js";
import { KEYED_VERBS, OUTCOME_UNKNOWN } from "./verbs.js";

export { ApiError, pause };

/** @typedef {import("./types").Verbs} Verbs */

const RETRY_MS = 1500;
/** Silence for this long shows as a lost connection. */
const SILENCE_MS = 6000;
/** The server itself gives up after 30 seconds. */
const ANSWER_MS = 35_000;
const REPEAT_AFTER_MS = [250, 1000, 2000, 4000];
const REPEAT_WITHIN_MS = 45_000;
const KEY_KEPT_MS = 86_400_000;
/** Later than this, "Run now" means another run. */
const RUN_KEY_KEPT_MS = 600_000;
const REMOVALS = [
  "schedule_remove",
  "memory_forget",
  "entity_forget",
  "provider_remove",
  "connection_remove",
  "grant_revoke",
];
/** With the keyed verbs, all that change something. Each of these names what it is for, and so is safe to repeat. */
const COMMANDS = [
  ...["submit", "approve", "reject", "answer", "cancel", "upload", "upload_cancel"],
  ...["schedule_pause", "schedule_resume", "provider_set", "connection_set", ...REMOVALS],
];
/** Asking again would get the same answer. */
const FINAL = ["not_found", "forbidden", "bad_request"];
const SIGNED_OUT = { code: "unauthorized", message: "You are not signed in." };

export const connection = new EventTarget();
/** @param {string} type */
const announce = (type) => connection.dispatchEvent(new Event(type));

/**
 * Keeps integers past 2^53 exact, so that a proposal's account number is shown and sent back as it is.
 * @param {string} text
 */
export const exactly = (text) =>
  JSON.parse(text, (_, value, { source = "" } = {}) =>
    /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value,
  );
Object.assign(BigInt.prototype, {
  toJSON() {
    return Reflect.get(JSON, "rawJSON")(String(this));
  },
});

/**
 * Runs `work` with the headers of this tab's user, and reports an outage or the end of the session.
 * @template T
 * @param {(headers: Record<string, string>) => Promise<T>} work
 * @param {AbortSignal} [signal]
 */
async function asUser(work, signal) {
  const sent = credentials();
  if (!sent) throw new ApiError(SIGNED_OUT);
  try {
    return await work({ ...sent, "Remit-Time-Zone": clock.zone });
  } catch (error) {
    signal?.throwIfAborted();
    if (error.isTransient) announce("lost");
    if (error.code === "unauthorized") refused(sent, error.message);
    throw error;
  }
}

let answers = 0;

/**
 * One request, and its JSON reply.
 * @param {string} route
 * @param {object} [fields] Without them it is a GET.
 * @param {AbortSignal} [signal]
 */
async function send(route, fields, signal) {
  const [limit, before] = [new AbortController(), answers];
  const timers = [
    setTimeout(() => answers === before && announce("lost"), SILENCE_MS),
    setTimeout(() => limit.abort(), ANSWER_MS),
  ];
  const options = {
    ...(fields && { method: "POST", body: JSON.stringify(fields) }),
    signal: AbortSignal.any([limit.signal, signal ?? limit.signal]),
  };
  /** @param {Response} response */
  const read = async (response) => exactly(await response.text());
  try {
    const reply = await asUser((headers) => request(route, { ...options, headers }, read), signal);
    answers++;
    announce("found");
    return reply;
  } finally {
    timers.forEach(clearTimeout);
  }
}

/** @returns {Promise<import("./types").Session>} */
export const readSession = () => send("session");

/**
 * Sends one verb. A command whose reply is lost is repeated, and takes effect once. If no reply comes in the end, the
 * ApiError has `isOutcomeUnknown`, and the same call is still safe to make again, also after a reload.
 * For a verb that replies in chunks, use `whole` or `download`.
 * @template {keyof Verbs} V
 * @param {V} verb
 * @param {Verbs[V]["request"]} [fields]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Verbs[V]["reply"]>}
 */
export async function call(verb, fields = {}, signal = undefined) {
  const reply = await (isCommand(verb, fields) ? command : send)(verb, fields, signal);
  if (!reply.cut) return reply;
  // A reply that was cut to fit is fetched whole, so that nobody approves what they have not seen.
  return "id" in reply ? whole("get", { id: reply.id, owner: reply.user }, signal) : whole(verb, fields, signal);
}

/**
 * @param {string} verb
 * @param {Record<string, any>} fields
 */
function isCommand(verb, fields) {
  if (verb === "memory_notes") return fields.text != null;
  if (verb === "undo") return fields.apply?.length > 0;
  return KEYED_VERBS.includes(verb) || COMMANDS.includes(verb);
}

/**
 * Gives a command the key that it had before, if that attempt is under way or its outcome is unknown.
 * @param {string} verb
 * @param {Record<string, any>} fields
 * @param {AbortSignal} [signal]
 */
async function command(verb, fields, signal) {
  const field = verb === "submit" ? "id" : KEYED_VERBS.includes(verb) && "key";
  if (!field || fields[field]) return repeating(verb, fields, signal);
  const name = `key:${JSON.stringify([verb, fields])}`;
  const earlier = kept.get(name);
  const isRepeat = earlier?.until > Date.now();
  const key = isRepeat ? earlier.key : newKey();
  kept.set(name, { key, until: Date.now() + (verb === "schedule_run" ? RUN_KEY_KEPT_MS : KEY_KEPT_MS) });
  try {
    const reply = await repeating(verb, { ...fields, [field]: key }, signal, isRepeat);
    kept.set(name, null);
    return reply;
  } catch (error) {
    if (error instanceof ApiError && !error.isOutcomeUnknown) kept.set(name, null);
    throw error;
  }
}

/**
 * Sends a command until the server says what became of it.
 * @param {string} verb
 * @param {object} fields
 * @param {AbortSignal} [signal]
 */
async function repeating(verb, fields, signal, mayHaveArrived = false) {
  const until = Date.now() + REPEAT_WITHIN_MS;
  for (const waits = [...REPEAT_AFTER_MS]; ; mayHaveArrived = true) {
    try {
      return await send(verb, fields, signal);
    } catch (error) {
      if (mayHaveArrived && error.code === "not_found" && REMOVALS.includes(verb)) return {};
      const wasNotLookedAt = ["unauthorized", "busy", "timeout"].includes(error.code);
      if (!(OUTCOME_UNKNOWN.includes(error.code) || (mayHaveArrived && wasNotLookedAt))) throw error;
      const wait = waits.shift();
      if (!wait || Date.now() > until) {
        const advice = "This may or may not have taken effect. It is safe to send it again unchanged.";
        throw new ApiError({ code: error.code, message: `${error.message.replace(/\.?$/, ".")} ${advice}` }, true);
      }
      await pause(wait);
    }
  }
}

/**
 * A reply that comes in chunks, as a Blob.
 * @template {keyof Verbs} V
 * @param {V} verb
 * @param {Verbs[V]["request"]} fields
 * @param {AbortSignal} [signal]
 */
export async function download(verb, fields, signal = undefined) {
  /** @type {Array<{data: string, sha256: string, next: number | null}>} */
  let chunks = [];
  for (let offset = 0; offset !== null; ) {
    /** @type {any} */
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

/** @type {Map<object, string>} */
const failing = new Map();
/** Why a part of the page is not up to date, if one is not although the server answers. */
export const staleBecause = () => [...failing.values()][0];

/**
 * Runs `attempt` until it gives true or `signal` ends, with `rest` in between. Only a final refusal stops it.
 * @param {AbortSignal} signal
 * @param {(works: () => void) => Promise<boolean>} attempt It calls `works` when what it shows is up to date.
 * @param {() => Promise<unknown>} rest
 */
async function persist(signal, attempt, rest) {
  const works = () => failing.delete(attempt) && announce("stale");
  signal.addEventListener("abort", works);
  try {
    while (!signal.aborted) {
      try {
        if (await attempt(works)) return;
      } catch (error) {
        if (signal.aborted) return;
        if (!(error instanceof ApiError) || FINAL.includes(error.code)) throw error;
        if (!(error.isTransient || ["unauthorized", "interrupted"].includes(error.code))) {
          failing.set(attempt, error.message);
          announce("stale");
        }
      }
      await rest();
    }
  } finally {
    signal.removeEventListener("abort", works);
    works();
  }
}

/**
 * Runs `work` now, and again every so often while the page shows, until `signal`. A failure only delays it.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => unknown} work
 */
export function every(ms, signal, work) {
  /** @param {() => void} works */
  async function attempt(works) {
    await work();
    works();
    return false;
  }
  return persist(signal, attempt, async () => {
    do await pause(ms);
    while (document.hidden && !signal.aborted);
  });
}

/**
 * Gives `take(kind, data)` a mission's server-sent events until it ends, and resumes by itself.
 * @param {Record<string, any>} target The parameters of `GET /api/events`.
 * @param {AbortSignal} signal
 * @param {(kind: string, data: any) => unknown} take
 */
export function follow(target, signal, take) {
  const given = Object.entries(target).filter(([, value]) => value != null);
  const place = Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
  /** @param {() => void} works */
  async function attempt(works) {
    /** @param {import("./live.js").Message} message */
    function pass({ event, id, data }) {
      if (id) place.after = id;
      works();
      take(event, exactly(data));
    }
    await asUser((headers) => listen(place, headers, signal, pass), signal);
    return true;
  }
  return persist(signal, attempt, () => pause(RETRY_MS));
}
