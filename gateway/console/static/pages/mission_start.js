// The forms that start a mission or follow one up.

import { call, exactly } from "../lib/api.js";
import { action, dialog, field, fill, form, h, path } from "../lib/dom.js";
import { Attachments } from "../lib/files.js";
import { numberBox, readNumber } from "../lib/numbers.js";

/** @typedef {import("../lib/types").Mission} Mission */
/** @typedef {import("../lib/types").SubmitRequest} SubmitRequest */
/** @typedef {Record<string, string>} Values */

/** @param {{id: string, user: string}} mission */
export const missionPath = ({ id, user }) => `${path("missions", id)}?${new URLSearchParams({ owner: user })}`;
/** @param {Pick<Mission, "conversation" | "agent" | "user">} mission */
export const conversationPath = ({ conversation, agent, user }) =>
  `${path("conversations", conversation ?? "")}?${new URLSearchParams({ agent, owner: user })}`;
/** `randomUUID` is missing on plain HTTP. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
/** @param {Values} values */
export const amounts = (values) =>
  Object.fromEntries(
    ["tokens", "cost", "steps"]
      .filter((name) => values[name])
      .map((name) => [name, readNumber(values[name], name !== "cost")]),
  );
export const amountFields = () =>
  h(
    ".columns",
    field("Tokens", numberBox({ name: "tokens" })),
    field("Cost", numberBox({ name: "cost" })),
    field("Steps", numberBox({ name: "steps" })),
  );

/** @type {(text: string, what: string) => any} */
export function parseJson(text, what) {
  try {
    return exactly(text.trim());
  } catch (error) {
    throw new Error(`${what} is not JSON: ${error.message}`);
  }
}

/**
 * The inputs with each upload where they name it as `{"file": NAME}`, and the others under `files`.
 * @type {(inputs: unknown, uploads: Map<string, string>) => unknown}
 */
function withFiles(inputs, uploads) {
  const left = new Map(uploads);
  /** @type {(value: unknown, key?: string) => unknown} */
  function place(value, key) {
    if (key === "file" && typeof value === "string" && uploads.has(value)) {
      left.delete(value);
      return { upload: uploads.get(value) };
    }
    if (Array.isArray(value)) return value.map((each) => place(each));
    if (!value || typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, place(each, name)]));
  }
  const placed = place(inputs);
  if (!left.size) return placed;
  const rest = placed ?? {};
  if (typeof rest !== "object" || Array.isArray(rest) || "files" in rest)
    throw new Error(`Say under Inputs where the file belongs, as {"file": ${JSON.stringify([...left.keys()][0])}}.`);
  return { ...rest, files: [...left.values()].map((upload) => ({ file: { upload } })) };
}

/**
 * A form that submits a mission with files. Its id stays while nothing is changed, so that sending again after a lost
 * reply starts nothing new.
 * @param {object} options
 * @param {string} options.draft
 * @param {(values: Values, files: Attachments) => Promise<SubmitRequest | null>} options.requestOf Null if all is done.
 * @param {(files: Attachments) => Array<Node>} options.fields
 * @param {(mission: Mission) => void} [options.sent]
 * @param {HTMLElement} [options.dropArea]
 */
function submitting({ draft, requestOf, fields, sent = openConversation, dropArea }) {
  let id = newId();
  const files = new Attachments(draft);
  /** @param {Values} values */
  async function submit(values) {
    const request = await requestOf(values, files);
    if (request) {
      const mine = id;
      const uploads = await files.upload(newId());
      try {
        const inputs = withFiles(request.inputs, uploads);
        sent(await call("submit", { id: mine, conversation: mine, ...request, inputs }));
      } catch (error) {
        if (error.isTransient || error.isOutcomeUnknown) throw error;
        id = newId(); // A rejected mission keeps its id.
        await Promise.allSettled([...uploads.values()].map((upload) => call("upload_cancel", { id: upload })));
        throw error;
      }
      files.remove(uploads.keys());
    }
    id = newId();
    // What was typed while this was being sent stays.
    const box = /** @type {HTMLTextAreaElement} */ (element.querySelector("[name=objective]"));
    if (box.value.startsWith(values.objective)) box.value = box.value.slice(values.objective.length);
    if (box.value) box.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const element = /** @type {HTMLFormElement} */ (form(submit, fields(files)));
  element.dataset.draft = draft;
  for (const change of ["input", "attached"]) element.addEventListener(change, () => (id = newId()));
  element.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && element.requestSubmit(),
  );
  const card = h(".card.composer", element);
  files.takeFrom(dropArea ?? card);
  return card;
}

/** @param {Mission} mission */
function openConversation(mission) {
  location.hash = conversationPath(mission);
}

/**
 * @param {Array<{name: string, description: string}>} agents
 * @param {(mission: Mission) => string} pathOf The page that opens once the mission has started.
 */
export function startForm(agents, pathOf = missionPath) {
  const about = h("span.soft", agents[0].description);
  /** @param {Event} event */
  const describe = ({ target }) =>
    fill(about, agents[/** @type {HTMLSelectElement} */ (target).selectedIndex]?.description);
  /** @type {(name: string, label: string) => HTMLElement} */
  const check = (name, label) => h("label.tick", h("input", { name, type: "checkbox" }), h("span", label));
  const more = h(
    ".stack",
    field("Title", h("input", { name: "title" })),
    field("Inputs, as JSON", h("textarea", { name: "inputs", rows: 2, spellcheck: "false" })),
    h("p.soft", "Limits below the agent's own:"),
    amountFields(),
    check("waits", "Ask me for a top-up when the budget runs out"),
    check("read_only", "Read only: change nothing"),
  );
  return submitting({
    draft: "start",
    sent: (mission) => (location.hash = pathOf(mission)),
    requestOf: async (values) => ({
      agent: values.agent,
      objective: values.objective,
      title: values.title,
      inputs: values.inputs.trim() ? parseJson(values.inputs, "The text under Inputs") : undefined,
      limits: { ...amounts(values), on_budget: values.waits ? "wait" : undefined },
      read_only: Boolean(values.read_only),
    }),
    fields: (files) => [
      field(
        "Objective",
        h("textarea", { name: "objective", rows: 3, required: true, placeholder: "What should be done?" }),
      ),
      files.element,
      h(
        ".start",
        h(
          "select",
          { name: "agent", "aria-label": "Agent", onchange: describe, oninput: describe },
          agents.map(({ name }) => h("option", name)),
        ),
        about,
        h(".row", files.button, h("button.primary", "Start")),
      ),
      h("details", h("summary", "More options"), more),
    ],
  });
}

/**
 * The next message of a conversation. Without `sent`, the conversation's page opens afterwards.
 * @param {Pick<Mission, "agent" | "conversation">} mission
 * @param {{sent?: (mission: Mission) => void, dropArea?: HTMLElement}} [options]
 */
export function followUpForm({ agent, conversation }, options = {}) {
  /** @param {KeyboardEvent} event On a touch screen, Enter is the only way to a new line. */
  function onkeydown(event) {
    const isPlain = !(event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing);
    if (event.key !== "Enter" || !isPlain || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
  }
  const box = { name: "objective", rows: 2, required: true, placeholder: `Message ${agent}`, onkeydown };
  return submitting({
    ...options,
    draft: `conversation/${agent}/${conversation}`,
    async requestOf({ objective }, files) {
      const [waiting] = (await call("list", { agent, conversation, state: "input_required", limit: 1 })).missions;
      const wasAnswer = waiting && (await offerAsAnswer(waiting, objective, files.count > 0));
      return wasAnswer ? null : { agent, conversation, objective };
    },
    fields: (files) => [
      h("textarea", { ...box, "aria-label": "Follow up" }),
      files.element,
      h(".row.spread", files.button, h("button.primary", "Send")),
    ],
  });
}

/**
 * A message that is typed while a question is open is often meant as its answer. Gives whether it was sent as one.
 * @type {(mission: Mission, text: string, hasFiles: boolean) => Promise<boolean>}
 */
async function offerAsAnswer(mission, text, hasFiles) {
  const open = mission.questions.filter(({ kind, yours }) => kind === "question" && yours);
  if (!open.length) return false;
  return new Promise((resolve, reject) => {
    /** @param {() => void} close */
    function content(close) {
      /** @param {boolean} wasAnswer */
      function finish(wasAnswer) {
        resolve(wasAnswer);
        close();
      }
      const offers = open.map(({ id: question, text: asked }) => {
        const answer = () => call("answer", { id: mission.id, question, text }).then(() => finish(true));
        return [h("p.text", asked), h(".row", action("Send as the answer", answer, "primary"))];
      });
      const later = action("Send as a new message", () => finish(false));
      return [
        offers,
        hasFiles && h("p.soft", "An answer takes no files. They stay attached for your next message."),
        h(".row", later, h("span.soft", "It starts once the turn that asks has ended.")),
      ];
    }
    dialog("A question is still open", content).addEventListener("close", () => reject(new Error("It was not sent.")));
  });
}
