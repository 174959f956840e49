// One mission in a thread: what was asked, the text as it arrives, what waits for a person, and the answer.

import { call, follow } from "../lib/api.js";
import { action, badge, fill, h, json, number, problem, when } from "../lib/dom.js";
import { storedFiles } from "../lib/files.js";
import { copyButton, markdown } from "../lib/markdown.js";
import { isSealed } from "../lib/parts.js";
import { decisions } from "./decisions.js";
import { FINAL } from "./mission_progress.js";
import { outcome } from "./mission_result.js";
import { missionPath } from "./mission_start.js";

/** @typedef {import("../lib/types").Mission} Mission */
/** @typedef {import("../lib/types").EventReply} JournalEvent */

const REDRAW_MS = 80;

/** An element that is drawn again only when what it shows has changed, so that the focus and a selection stay. */
class Part {
  #shown = "";

  /** @param {string} tag */
  constructor(tag) {
    this.element = h(tag);
  }

  /** @type {(value: unknown[], draw: () => Parameters<typeof fill>[1]) => void} */
  show(value, draw) {
    const now = JSON.stringify(value);
    if (now !== this.#shown) fill(this.element, draw());
    this.#shown = now;
  }
}

export class Turn {
  #asked = new Part("p.text");
  #given = h(".stack");
  #history = new Part(".stack.exchanges");
  #live = h(".live-answer");
  #status = new Part("p.soft.status");
  #result = new Part(".stack");
  #footer = new Part(".row.soft.turn-foot");
  #waiting;
  #session;
  #signal;
  #changed;
  #isFollowing = false;
  #isDue = false;
  #text = "";
  #doing = "";
  /** The tasks that speak to the user: the first, and those that it was handed to. */
  #speakers = new Set(["t1"]);
  /** @type {Set<string>} The steps whose whole text is known. */
  #replied = new Set();
  /** @type {Map<string, JournalEvent>} Questions and answers, by cursor. */
  #exchanges = new Map();
  /** @type {Mission | undefined} */
  #ahead;

  /**
   * @param {Mission} mission
   * @param {import("../lib/types").Session} session
   * @param {AbortSignal} signal
   * @param {() => void} changed
   */
  constructor(mission, session, signal, changed) {
    this.mission = mission;
    this.target = { id: mission.id, owner: mission.user };
    this.#session = session;
    this.#signal = signal;
    this.#changed = changed;
    this.#waiting = decisions(session);
    this.#status.element.role = "status";
    const reply = [this.#history, { element: this.#live }, this.#waiting, this.#result, this.#status, this.#footer];
    this.element = h(
      "section.turn",
      h(".asked", this.#asked.element, this.#given),
      h(
        ".reply",
        reply.map((each) => each.element),
      ),
    );
    if (this.hasEnded) this.#readLog().catch((error) => this.#fail(error));
  }

  get hasEnded() {
    return FINAL.includes(this.mission.state);
  }

  /** @param {Mission} mission */
  update(mission) {
    if (mission.updated < this.mission.updated && !mission.erased) return;
    this.mission = mission;
    const { id, user, state, result, error, erased, proposals, questions } = mission;
    if (erased) {
      fill(this.#given);
      this.#exchanges.clear();
    }
    if (this.hasEnded) this.#say("");
    else if (!this.#isFollowing) this.#follow();
    const open = [...proposals.filter((each) => each.state === "pending"), ...questions];
    this.#waiting.show(open.map((item) => ({ ...item, mission: id, owner: user })));
    this.#asked.show([mission.objective], () => mission.objective || h("span.soft", "This text cannot be read."));
    this.#result.show([result, error, erased, mission.outages, mission.left_out, mission.double_writes], () =>
      outcome(mission),
    );
    this.#footer.show([this.hasEnded && [state, mission.usage, erased]], () => this.#actions());
    this.#drawHistory();
    this.#changed();
  }

  /** @param {Mission | undefined} ahead The turn that must end before this one starts. */
  queueBehind(ahead) {
    this.#ahead = ahead;
    this.#drawStatus();
  }

  #drawStatus() {
    const text = this.#statusText();
    this.#status.show([text], () => text || null);
  }

  #statusText() {
    const { state, agent } = this.mission;
    if (this.hasEnded || state === "input_required") return "";
    if (state === "auth_required") return "Waiting for a sign-in or a grant. See the details.";
    if (state !== "submitted") return this.#doing || `${agent} is working…`;
    if (!this.#ahead) return `Waiting for ${agent} to start…`;
    const why = this.#ahead.state === "input_required" ? ", which waits for an answer or an approval," : "";
    return `Queued. It starts when the earlier turn${why} has ended.`;
  }

  #drawHistory() {
    const decided = this.mission.proposals.filter((each) => each.state !== "pending");
    const answered = [...this.#exchanges.values()];
    const asked = (/** @type {JournalEvent} */ answer) =>
      answered.find(
        ({ type, task, question }) => type === "question_asked" && task === answer.task && question === answer.question,
      );
    const answers = answered.filter(({ type, content }) => type === "question_answered" && content);
    this.#history.show([decided, answers.length], () => [
      answers.map((answer) =>
        h("div", h("p.text.soft", asked(answer)?.content?.text), h("p.text", answer.content?.text)),
      ),
      decided.map(({ tool, state, arguments: given }) =>
        h("details", h("summary", h("code", tool), " ", badge(state)), json(given)),
      ),
    ]);
  }

  #actions() {
    const { state, usage, result, user, created, erased } = this.mission;
    const mayAct = user === this.#session.user && !isSealed(this.#session) && !erased;
    /** @type {(label: string, verb: "cancel" | "retry") => HTMLElement} */
    const command = (label, verb) =>
      action(
        label,
        async () => {
          const reply = await call(verb, this.target);
          if (!("restricted" in reply)) this.update(reply);
        },
        "quiet",
      );
    return [
      this.hasEnded && state !== "completed" && badge(state),
      when(created),
      this.hasEnded && h("span", `${number(usage.tokens)} tokens`),
      h("a", { href: missionPath(this.mission) }, "Details"),
      result?.text ? copyButton(result.text, "Copy") : null,
      mayAct && !this.hasEnded && command("Stop", "cancel"),
      mayAct && state === "failed" && command("Retry", "retry"),
    ];
  }

  /** @param {Error} error */
  #fail(error) {
    if (!this.#signal.aborted) fill(this.#live, problem(error));
  }

  async #readLog() {
    const fields = { ...this.target, limit: 1 };
    const replies = await Promise.all([
      call("log", fields, this.#signal),
      ...["question_asked", "question_answered"].map((type) => this.#eventsOf(type)),
    ]);
    for (const { events } of replies) for (const event of events) this.#onEvent(event);
  }

  /** @param {string} type */
  #eventsOf(type) {
    return call("audit", { owner: this.target.owner, mission: this.target.id, type }, this.#signal);
  }

  #follow() {
    this.#isFollowing = true;
    follow(this.target, this.#signal, (kind, data) => {
      if (kind === "mission") this.update(data);
      else if (kind === "event") this.#onEvent(data);
      else if (kind === "text" && this.#speakers.has(data.task) && !this.#replied.has(`${data.task}/${data.step}`))
        this.#say((data.restart ? "" : this.#text) + (data.text ?? ""));
    })
      .catch((error) => this.#fail(error))
      .finally(() => (this.#isFollowing = false));
  }

  /** @param {JournalEvent} event */
  #onEvent(event) {
    const { type, task, content, agent } = event;
    if (type === "task_started" && event.takes_over) this.#speakers.add(task);
    else if (type === "task_started" && task === "t1") this.#showGiven(content?.inputs, content?.files ?? []);
    else if (type === "call_started") this.#doing = `${agent} is using ${event.tool.replace(/^node:/, "")}…`;
    else if (type === "model_requested") this.#doing = `${agent} is working…`;
    else if (type === "question_asked" || type === "question_answered") {
      this.#exchanges.set(event.cursor, event);
      this.#drawHistory();
    } else if ((type === "model_replied" || type === "model_failed") && this.#speakers.has(task)) {
      // What it said beside a call is on that call's card or in the details, and its last words become the result.
      if (type === "model_replied") this.#replied.add(`${task}/${event.step}`);
      if (type === "model_failed" || event.tools?.length) this.#say("");
    }
    this.#drawStatus();
  }

  /** @type {(inputs: any, files: import("../lib/types").ArtifactReply[]) => void} */
  #showGiven(inputs, files) {
    const isOnlyFiles = JSON.stringify(inputs) === JSON.stringify({ files: files.map(({ name }) => ({ file: name })) });
    const shown = inputs != null && !isOnlyFiles && h("details", h("summary", "Inputs"), json(inputs));
    fill(this.#given, storedFiles(this.target, files), shown);
  }

  /** @param {string} text */
  #say(text) {
    this.#text = this.hasEnded ? "" : text;
    if (!this.#text) return void fill(this.#live);
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => {
      this.#isDue = false;
      fill(this.#live, this.#text ? markdown(this.#text) : null);
    }, REDRAW_MS);
  }
}
