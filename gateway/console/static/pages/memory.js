// What agents remember of the user, and the notes that the user leaves them.

import { ApiError, call } from "../lib/api.js";
import { badge, empty, field, fill, form, h, heading, path, toast, when } from "../lib/dom.js";
import { code, destructive, everyItem, go, growing, link, section, select, tags } from "../lib/parts.js";
import { entries } from "./agents.js";

/** @import { Visit } from "../lib/parts.js" */
/** @import { MemoryReply } from "../lib/types" */

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { parts: [agent], signal }) {
  const agents = entries(await everyItem("agents", "agents", {}, signal));
  const readers = agents.filter((each) => each.reads_notes).map((each) => each.name);
  const names = agents.filter((each) => each.memory || each.name === agent).map((each) => each.name);
  const hint = agent
    ? `${agent} reads no notes.`
    : "Choose an agent to edit the notes that it reads before each of your missions.";
  const picker = select("agent", [["", "All agents"], ...names], agent);
  picker.ariaLabel = "Agent";
  picker.addEventListener("change", () => go(path("memory", picker.value)));
  root.append(
    heading("Memory", picker),
    readers.includes(agent) ? await notes(agent, signal) : h("p.soft", { hidden: !(agent || readers.length) }, hint),
  );
  const nothing = empty(
    "Nothing is remembered. An agent with ",
    code("memory = true"),
    " keeps what it learns about you here.",
  );
  const list = root.appendChild(h("div"));
  /** @type {(all: MemoryReply[]) => Element | Element[]} */
  const draw = (all) => (all.length ? all.map((memory) => card(memory, load)) : nothing);
  // Only the list, so that notes not yet saved stay.
  const load = async () =>
    fill(list, await growing("memory_list", "memories", { agent: agent || undefined }, signal, draw));
  await load();
}

/**
 * @param {string} agent
 * @param {AbortSignal} signal
 */
async function notes(agent, signal) {
  const area = h("textarea", { name: "text", rows: 4, placeholder: "Call me Jo. Keep answers short." });
  let seen = (await call("memory_notes", { agent }, signal)).text;
  area.value = seen;
  /** @param {Record<string, string>} typed */
  async function save({ text }) {
    try {
      seen = (await call("memory_notes", { agent, text, before: { text: seen } })).text;
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "conflict")) throw error;
      seen = (await call("memory_notes", { agent })).text;
      throw new Error(
        `Not saved, since your notes were changed in the meantime. They are now ${seen ? `“${seen}”` : "empty"}. Save again to replace them.`,
      );
    }
    toast("Your notes are saved.");
  }
  return section(
    "Your notes",
    form(
      save,
      { "data-draft": `notes:${agent}` },
      field(`${agent} reads them before each of your missions`, area),
      h(".row", h("button.primary", "Save notes")),
    ),
  );
}

/** @type {(memory: MemoryReply, reload: () => unknown) => HTMLElement} */
const card = ({ id, text, agent, about, created, mission, untrusted }, reload) =>
  h(
    "article.card.stack",
    h("p.text", text),
    h(
      ".row.spread",
      h(
        ".row.soft",
        link(agent, "memory", agent),
        when(created),
        mission && link(`mission ${mission}`, "missions", mission),
        tags(about),
        untrusted && badge("pending", "from untrusted text"),
      ),
      destructive("Forget", `This is erased for good: ${text}`, () => call("memory_forget", { id }).then(reload)),
    ),
  );
