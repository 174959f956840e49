// Follows the missions of many tabs over one connection, since a browser allows only six to a server.
// A tab sends `{key, target, headers}` to follow one and `{key}` to stop, and gets `{key, event, id, data}`.
// "end" and "error" are the last that it gets for a key. After a failure, it is for the tab to ask again.

import { newKey, request, UNREACHABLE } from "./transport.js";

/** @typedef {{port: MessagePort, target: Record<string, string>}} Follower */

/** The server sends something every two seconds. */
const SILENCE_MS = 10_000;

/** All that is followed with the same headers, and so as the same user. */
class Line {
  /** @type {Map<string, Follower>} */
  followers = new Map();
  #connection = new AbortController();
  /** Of the open connection, if there is one. */
  #name = "";
  #changes = Promise.resolve();

  /** @param {Record<string, string>} headers */
  constructor(headers) {
    this.headers = headers;
  }

  /** @param {string} key */
  drop(key) {
    if (this.followers.delete(key)) this.update();
  }

  /** Makes the connection carry just the followers that there are now. */
  update() {
    if (!this.followers.size) {
      this.#name = "";
      this.#connection.abort();
    } else if (this.#name) this.#changes = this.#changes.then(() => this.#change());
    else this.#connect();
  }

  /** @type {(method: string, signal: AbortSignal) => RequestInit} */
  #options = (method, signal) => {
    const missions = Object.fromEntries([...this.followers].map(([key, { target }]) => [key, target]));
    return { method, signal, headers: this.headers, body: JSON.stringify({ line: this.#name, missions }) };
  };

  /** Behind a load balancer, this may reach another server than the one that has the connection. */
  async #change() {
    const name = this.#name;
    if (!name) return;
    const options = this.#options("PATCH", this.#connection.signal);
    const reply = await request("events", options, (response) => response.json()).catch(() => null);
    if (!reply?.is_open && name === this.#name) this.#connect();
  }

  /** Replaces the connection with one for all followers, each from the last event that it got. */
  async #connect() {
    this.#connection.abort();
    const mine = (this.#connection = new AbortController());
    const name = (this.#name = newKey());
    const options = this.#options("POST", mine.signal);
    const watch = () => setTimeout(() => mine.abort(), SILENCE_MS);
    let silence = watch();
    const { code, message } = await request("events", options, async ({ body }) => {
      const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", part; !(part = await reader.read()).done && !mine.signal.aborted; ) {
        clearTimeout(silence);
        silence = watch();
        const blocks = (rest + part.value).split("\n\n");
        rest = blocks.pop() ?? "";
        for (const block of blocks)
          this.#pass(Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s))));
      }
      return UNREACHABLE;
    }).catch((error) => error);
    clearTimeout(silence);
    if (name !== this.#name) return;
    const data = JSON.stringify({ error: { code, message } });
    for (const key of [...this.followers.keys()]) this.#pass({ key, event: "error", data });
  }

  /** @param {Record<string, string>} fields */
  #pass({ key, event, id, data }) {
    const follower = this.followers.get(key);
    if (!follower) return;
    if (id) follower.target.after = id;
    follower.port.postMessage({ key, event, id, data });
    if (event === "end" || event === "error") this.drop(key);
  }
}

/** @type {Map<string, Line>} */
const lines = new Map();

/** @param {MessagePort} port */
export function serve(port) {
  port.onmessage = ({ data: { key, target, headers } }) => {
    if (!target) {
      for (const line of lines.values()) line.drop(key);
      return;
    }
    const line = lines.get(JSON.stringify(headers)) ?? new Line(headers);
    lines.set(JSON.stringify(headers), line);
    line.followers.set(key, { port, target });
    line.update();
  };
}
