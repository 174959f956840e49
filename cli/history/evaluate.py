"""`remit eval`: score a changed prompt, model or agent on past missions or a file of cases."""

import dataclasses
import math
import sys
from itertools import count
from pathlib import Path
from typing import Any

import click

from ...actors.evaluation.case_file import MAX_CASES, read_cases
from ...actors.evaluation.cases import Case
from ...actors.evaluation.checks import load_checks
from ...actors.evaluation.choosing import latest_missions, with_recordings
from ...actors.evaluation.evaluating import EvaluationOptions, evaluate
from ...base.errors import RemitError
from ...config.mcp import DIRECT_AGENT
from ...config.settings import Settings
from ...events.ids import checked_id
from ...telemetry.logs import configure_logs
from ..invocation import DIFFERENCE_FOUND, Invocation
from ..options import Amount, client_command, owner_option
from ..runtime import stopping
from ..runtime.session import with_client
from ..terminal.sanitize import as_json
from .evaluation_view import show_report


def _number(name: str, most: int, default: int | None, text: str) -> Any:
    text += f"  [default: {default:,}]" if default else ""
    return click.option(name, type=click.IntRange(1, most), default=default, metavar="N", help=text)


@click.command("eval")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@_number("--last", MAX_CASES, None, "The newest N missions that completed or failed.")
@click.option("--cases", "file", type=click.Path(path_type=Path), metavar="FILE", help="JSONL, JSON, YAML or CSV.")
@click.option("--agent", metavar="NAME", help="Whose missions --last takes, and who runs cases that name nobody.")
@owner_option
@click.option("--use-agent", metavar="NAME", help="Run the cases with this agent instead.")
@click.option("--model", metavar="NAME", help="Run them with this model of the configuration.")
@click.option("--instructions", metavar="TEXT", help="Run them with these in place of the agent's.")
@click.option("--check", multiple=True, metavar="FILE[:NAME]", help="Score with this function, or each check_*.")
@click.option("--judge", multiple=True, metavar="CRITERION", help="Have a model score this.")
@click.option("--judge-model", default="default", metavar="NAME", help="The judge's model.  [default: default]")
@click.option(
    "--tolerance", type=click.FloatRange(0, 1), default=0, metavar="X", help="How far a score may fall.  [default: 0]"
)
@click.option("--loose", is_flag=True, help="Answer a call with other arguments from the same tool's record.")
@click.option("--strict", is_flag=True, help="Count a call that is not in the record as worse.")
@_number("--tokens", 10**12, 2_000_000, "The budget of the whole evaluation, judge included.")
@click.option("--cost", type=Amount(10**9), metavar="X", help="The same, in money.")
@_number("--seconds", 86_400, 600, "The time limit of each run.")
@_number("--parallel", 256, 8, "How many cases run at once.")
@client_command
def eval(
    invocation: Invocation,
    ids: tuple[str, ...],
    last: int | None,
    file: Path | None,
    agent: str | None,
    owner: str | None,
    use_agent: str | None,
    check: tuple[str, ...],
    judge: tuple[str, ...],
    tolerance: float,
    **given: Any,
) -> int:
    """Score a change on past missions or a file of cases.

    The agents run as remit.toml has them now, and call their models. Tools answer from the record, and never run.
    """
    if sum(map(bool, (ids, last, file))) != 1:
        raise click.UsageError("give the ids of missions, or --last N, or --cases FILE")
    if math.isnan(tolerance):  # It passes every range, and no score would ever fall by more.
        raise click.UsageError("--tolerance takes a number from 0 to 1")
    if not all(map(str.strip, judge)):
        raise click.UsageError("--judge needs a criterion, as in --judge 'The answer is polite.'")
    configure_logs(default_level="error")
    settings, user = invocation.settings(required=True), invocation.acting_user
    criteria, checks = tuple(dict.fromkeys(map(str.strip, judge))), load_checks(check)
    options = EvaluationOptions(user, use_agent, checks=checks, criteria=criteria, tolerance=tolerance, **given)
    if last:
        cases = with_client(invocation, lambda client: latest_missions(client, owner, settings, agent, last))
        if not cases:
            raise RemitError("not_found", f"no mission {f'of {agent} ' if agent else ''}has completed or failed yet")
    else:
        named = read_cases(file) if file else [Case(id, mission=id) for id in dict.fromkeys(map(checked_id, ids))]
        cases = [_with_agent(case, agent, use_agent, settings) for case in named]
        if any(case.mission for case in cases):
            cases = with_client(invocation, lambda client, cases=cases: with_recordings(client, owner, cases))
    done = count(1)

    def on_case() -> None:
        if sys.stderr.isatty():
            number = next(done)
            click.echo(f"\r{number} of {len(cases)} cases" if number < len(cases) else "\r\x1b[K", nl=False, err=True)

    report = stopping.run(evaluate(settings, cases, options, on_case))
    print(as_json(report)) if invocation.json else show_report(report)
    return 0 if report["ok"] else DIFFERENCE_FOUND if report["counts"]["worse"] or report["counts"]["failed"] else 1


def _with_agent(case: Case, agent: str | None, instead: str | None, settings: Settings) -> Case:
    if case.agent or case.mission:
        return case
    names = [name for name in settings.agents if name != DIRECT_AGENT]
    if not (name := agent or instead or (names[0] if len(names) == 1 else "")):
        raise click.UsageError(f"case {case.id!r} names no agent; give --agent NAME")
    return dataclasses.replace(case, agent=name)
