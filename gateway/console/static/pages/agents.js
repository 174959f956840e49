// The directory, and one agent's entry.

import { call } from "../lib/api.js";
import { badge, empty, fill, h, heading, json, number, table, when } from "../lib/dom.js";
import { drawWorkflow } from "../lib/graph.js";
import { address, code, finder, growing, link, properties, section, tags } from "../lib/parts.js";

/** @import { Visit } from "../lib/parts.js" */
/** @import { AgentReply, McpAgentReply, ToolRuleReply } from "../lib/types" */

/**
 * The verb gives the other kind of entry only to a request with `mcp`.
 * @param {Array<AgentReply | McpAgentReply>} agents
 */
export const entries = (agents) => agents.filter((each) => "workers" in each);
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {HTMLElement} root
 * @param {Visit} visit
 */
export async function show(root, { parts: [name], query, signal }) {
  if (name) return fill(root, entry(entries((await call("agents", { name }, signal)).agents)[0]));
  const words = query.get("q") ?? "";
  const nothing = words
    ? "No agent has such a name, description, skill, tool or person."
    : ["There is no agent that you may use. Add one to ", code("remit.toml"), ", and start a worker."];
  root.append(heading("Agents"), finder("Search by name, skill, tool or person", query, "agents"));
  root.append(
    await growing("agents", "agents", { query: words, limit: 60 }, signal, (agents) =>
      agents.length ? h(".tiles", entries(agents).map(tile)) : empty(nothing),
    ),
  );
}

/** @param {AgentReply} agent */
function presence({ workers, workers_disagree }) {
  if (workers_disagree) return badge("pending", "versions differ");
  return workers.length ? badge("active", counted(workers.length, "worker")) : badge("pending", "no worker");
}

/** @param {AgentReply} agent */
const tile = (agent) =>
  h(
    "article.card.stack",
    h(".row.spread", h("h2", link(agent.name, "agents", agent.name)), presence(agent)),
    agent.description && h("p.text.excerpt", agent.description),
    tags(agent.skills.map((skill) => skill.name)),
    h(
      "p.soft",
      [
        agent.workflow && `Workflow of ${counted(agent.workflow.nodes.length, "node")}`,
        agent.tools.length > 0 && counted(agent.tools.length, "tool"),
        agent.memory && "Has memory",
        agent.delegates.length > 0 && counted(agent.delegates.length, "delegate"),
        agent.responsible && `Responsible: ${agent.responsible}`,
      ]
        .filter(Boolean)
        .join(" · "),
    ),
  );

/** @param {ToolRuleReply} rule */
function ruleRow({ tool, effect, policy, propose_if, deny_if, approvers, owner_approves }) {
  /** @type {(words: string, conditions: string[]) => HTMLElement[]} */
  const unless = (words, conditions) => conditions.map((each) => h("div.soft", words, code(each)));
  const people = [...(owner_approves ? ["The mission's owner"] : []), ...approvers];
  return [
    code(tool),
    h("span.badge", effect),
    [
      policy === "auto" ? badge("ok", "runs at once") : badge("propose", "needs approval"),
      policy === "auto" && unless("Needs approval if ", propose_if),
      unless("Denied if ", deny_if),
    ],
    (policy === "propose" || propose_if.length > 0) && [h("span.cell-label", "Approved by "), people.join(", ")],
  ];
}

/** @param {AgentReply} agent */
function entry(agent) {
  const limits = Object.entries(agent.limits).filter(([, value]) => value && typeof value === "number");
  /** @param {string[]} names */
  const peers = (names) =>
    names.length > 0 &&
    h(
      ".row",
      names.map((name) => (name.startsWith("skill:") ? h("span", name) : link(name, "agents", name))),
    );
  const facts = {
    Memory: agent.memory && link("What it remembers of you", "memory", agent.name),
    "Delegates to": peers(agent.delegates),
    "Hands off to": peers(agent.handoffs),
    "May see": agent.scopes ? tags(agent.scopes) || "No data" : "All that its user may",
    Limits: limits.map(([name, value]) => `${name} ${number(Number(value))}`).join(" · "),
    Responsible: [agent.responsible, agent.contact].filter(Boolean).join(", "),
    Protocol: agent.protocol,
    Version: agent.version && code(agent.version),
  };
  const workers = agent.workers.map((worker) => [worker.id, worker.host, when(worker.started), code(worker.version)]);
  return [
    link("← Agents", "agents"),
    heading(agent.name, presence(agent), h("a.button", { href: address("audit", { agent: agent.name }) }, "Audit")),
    agent.description && h("p.text", agent.description),
    h(".card", properties(facts)),
    !!agent.rules?.length && [
      h("h2", "Tools"),
      table(["Tool", "Effect", "Policy", "Approved by"], agent.rules.map(ruleRow)),
      h("p.soft", "Guardrails, untrusted content and the user's own rights can make a policy stricter."),
    ],
    agent.workflow &&
      section(
        "Workflow",
        drawWorkflow(agent.workflow),
        h("p.soft", "Dashed ways are chosen as it runs. Thick ones join: all must arrive. Coloured ones loop back."),
      ),
    agent.skills.length > 0 &&
      section(
        "Skills",
        agent.skills.map((skill) => h("div", h("b", skill.name), h("p.text", skill.description))),
      ),
    agent.input_schema && section("Inputs", json(agent.input_schema)),
    agent.output_schema && section("Output", json(agent.output_schema)),
    h("h2", "Workers"),
    workers.length
      ? table(["Worker", "Host", "Started", "Version"], workers)
      : empty("No worker serves it now. Its missions wait until one does."),
  ];
}
