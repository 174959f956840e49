// The directory, and one agent's entry.

import { call } from "../lib/api.js";
import { badge, empty, h, heading, json, number, table, when } from "../lib/dom.js";
import { drawWorkflow } from "../lib/graph.js";
import { address, code, finder, growing, link, properties, section, tags } from "../lib/parts.js";

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export async function show(root, { parts: [name], query, signal }) {
  if (name) return root.append(...entry((await call("agents", { name }, signal)).agents[0]).filter(Boolean));
  const skill = query.get("q") ?? "";
  const nothing = skill
    ? "No agent has such a skill, name or description."
    : ["There is no agent that you may use. Add one to ", code("remit.toml"), ", and start a worker."];
  root.append(heading("Agents"), finder("Search by skill, name or description", query, "agents"));
  root.append(
    await growing("agents", "agents", { skill, limit: 60 }, signal, (agents) =>
      agents.length ? h(".tiles", agents.map(tile)) : empty(nothing),
    ),
  );
}

function presence({ workers, workers_disagree }) {
  if (workers_disagree) return badge("pending", "versions differ");
  return workers.length ? badge("active", counted(workers.length, "worker")) : badge("pending", "no worker");
}

const tile = (agent) =>
  h(
    "article.card.stack",
    h(".row.spread", h("h2", link(agent.name, "agents", agent.name)), presence(agent)),
    agent.description && h("p.text.excerpt", agent.description),
    tags(agent.skills.map((skill) => skill.name)),
    h(
      "p.soft",
      agent.workflow
        ? `Workflow of ${counted(agent.workflow.nodes.length, "node")}`
        : counted(agent.tools.length, "tool"),
    ),
  );

function entry(agent) {
  const limits = Object.entries(agent.limits).filter(([, value]) => value && typeof value === "number");
  const peers = (names) =>
    names.length > 0 &&
    h(
      ".row",
      names.map((name) => (name.startsWith("skill:") ? h("span", name) : link(name, "agents", name))),
    );
  const facts = {
    Tools: tags(agent.tools),
    "Delegates to": peers(agent.delegates),
    "Hands off to": peers(agent.handoffs),
    "May see": agent.scopes ? tags(agent.scopes) || "No data" : "All that its user may",
    Limits: limits.map(([name, value]) => `${name} ${number(value)}`).join(" · "),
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
    workers.length
      ? table(["Worker", "Host", "Started", "Version"], workers)
      : empty("No worker serves it now. Its missions wait until one does."),
  ];
}
