// A tab's end of the live connection, which live_hub.js holds.

import { serve } from "./live_hub.js";
import { sessions } from "./session.js";
import { ApiError, newKey } from "./transport.js";

/** @typedef {{event: string, id?: string, data: string}} Message */

/** Raise it when the messages change: a worker lives as long as any tab, even one from before an upgrade. */
const WORKER_NAME = "remit-live-1";
const INTERRUPTED = { event: "error", data: JSON.stringify({ error: { code: "interrupted", message: "" } }) };

/** @type {Map<string, (message: Message) => void>} */
const listeners = new Map();
/** @type {MessagePort | null} */
let port = null;

function interrupt() {
  for (const listener of [...listeners.values()]) listener(INTERRUPTED);
}

/** For a browser that has no shared workers, or could not start ours. */
function ownHub() {
  const { port1, port2 } = new MessageChannel();
  serve(port2);
  return listenTo(port1);
}

function sharedHub() {
  const address = new URL("live_worker.js", import.meta.url).href;
  const policy = Reflect.get(globalThis, "trustedTypes")?.createPolicy("live", { createScriptURL: () => address });
  const worker = new SharedWorker(policy?.createScriptURL("") ?? address, { type: "module", name: WORKER_NAME });
  worker.onerror = () => {
    port = ownHub();
    interrupt();
  };
  return listenTo(worker.port);
}

/** @param {MessagePort} hub */
function listenTo(hub) {
  hub.onmessage = ({ data }) => listeners.get(data.key)?.(data);
  return hub;
}

/**
 * Gives `take` one mission's messages, until it ends or `signal` does. A failure throws.
 * @param {Record<string, string>} target
 * @param {Record<string, string>} headers
 * @param {AbortSignal} signal
 * @param {(message: Message) => void} take
 */
export async function listen(target, headers, signal, take) {
  const key = newKey();
  const { promise, resolve, reject } = Promise.withResolvers();
  port ??= "SharedWorker" in globalThis ? sharedHub() : ownHub();
  listeners.set(key, (message) => {
    try {
      if (message.event === "error") throw new ApiError(JSON.parse(message.data).error);
      if (message.event === "end") resolve(null);
      else take(message);
    } catch (error) {
      reject(error);
    }
  });
  signal.addEventListener("abort", resolve);
  port.postMessage({ key, target, headers });
  try {
    await promise;
  } finally {
    signal.removeEventListener("abort", resolve);
    listeners.delete(key);
    port.postMessage({ key });
  }
}

sessions.addEventListener("change", interrupt);
addEventListener("pagehide", () => {
  for (const key of listeners.keys()) port?.postMessage({ key });
  interrupt();
});
