// A fork and its origin side by side, and the list of a mission's forks.

import { badge, h, number, when } from "../lib/dom.js";
import { money } from "../lib/money.js";
import { address } from "../lib/parts.js";
import { wentWell } from "./mission_progress.js";

/** @import { ComparedTaskReply, ComparisonReply, ForkReply, PastStepReply } from "../lib/types" */
/** @import { Child } from "../lib/dom.js" */

/** @param {number} step */
export const forkPlace = (step) => (step ? `after step ${step}` : "at the beginning");

/**
 * @param {ForkReply[]} forks
 * @param {string} owner
 */
export function forkList(forks, owner) {
  const row = (/** @type {ForkReply} */ { id, task, step, state, created }) =>
    h(
      "li.row",
      h("a", { href: address(["missions", id], { owner }) }, h("code", id)),
      badge(state),
      h("span.soft", forkPlace(step), task !== "t1" && ` of task ${task}`, ", ", when(created)),
      h(
        "a",
        { href: address(["missions", id], { owner, view: "compare" }), "aria-label": `Compare with ${id}` },
        "Compare",
      ),
    );
  return forks.length > 0 && [h("h2", "Forks"), h("ul.forks", forks.map(row))];
}

/**
 * @param {ComparisonReply} reply
 * @param {string} owner
 */
export function comparison({ at, origin, fork, steps, first_difference: first }, owner) {
  /** @type {(label: Child, left: Child, right: Child, differs?: boolean) => HTMLElement} */
  const row = (label, left, right, differs) =>
    h(
      differs ? "tr.differs" : "tr",
      h("th", { scope: "row" }, label, differs && [" ", badge("pending", "differs")]),
      h("td", left),
      h("td", right),
    );
  /** @type {(label: string, draw: (side: ComparedTaskReply) => Child, differs?: boolean) => HTMLElement} */
  const both = (label, draw, differs) => row(label, draw(origin), draw(fork), differs);
  /** @type {(name: string, side: ComparedTaskReply) => HTMLElement} */
  const title = (name, { id }) =>
    h("th", { scope: "col" }, `${name} `, h("a", { href: address(["missions", id], { owner }) }, id));
  return [
    h(
      "p.soft",
      `Forked ${forkPlace(at)}. `,
      first === null ? "No step differs." : `They first differ in step ${first}.`,
    ),
    h(
      "table.comparison",
      h("thead", h("tr", h("td"), title("Origin", origin), title("Fork", fork))),
      h(
        "tbody",
        both("State", (side) => badge(side.state)),
        both(
          "Spent since",
          ({ usage }) => `${number(usage.tokens)} tokens${usage.cost ? `, costing ${money(usage.cost)}` : ""}`,
        ),
        steps.map((each) => row(`Step ${each.step}`, stepOf(each.origin), stepOf(each.fork), !each.same)),
        both("Answer", answerOf, JSON.stringify(origin.answer) !== JSON.stringify(fork.answer)),
      ),
    ),
  ];
}

/** @param {ComparedTaskReply} side */
function answerOf({ answer }) {
  if (!answer) return h("p.soft", "None yet");
  return [answer.error && h("p.problem", answer.error), h("p.text", answer.text)];
}

/** @param {PastStepReply | null} step */
function stepOf(step) {
  if (!step) return h("p.soft", "No such step");
  return [
    step.text && h("p.text", step.text),
    step.calls.map(({ tool, node, arguments: given, status, outcome, result }) => [
      h(
        "p",
        h("code", node ?? tool),
        " ",
        outcome ? badge(wentWell(outcome) ? "ok" : "failed", outcome) : badge(status),
      ),
      h("pre", { tabindex: 0 }, JSON.stringify(given), result && `\n→ ${result}`),
    ]),
  ];
}
