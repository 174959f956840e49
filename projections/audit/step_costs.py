"""What each step of a task and of the tasks below it cost, from its mission's events as the API shows them."""

from ...base.json import Json
from ...events.values import estimate_tokens

_LARGEST = 3
_COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")


class StepCosts:
    """Takes a mission's events in stored order, and keeps a row for each request that was charged."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._rows: list[Json] = []
        self._steps: dict[tuple[str, int], Json] = {}

    def add(self, event: Json) -> None:
        if not f"{event['task']}-".startswith(f"{self._task}-"):
            return
        match event["type"]:
            case "model_replied":
                usage = event["usage"]
                share = min(usage["cached_tokens"] / (usage["input_tokens"] or 1), 1)
                counts = {name: usage[name] for name in (*_COUNTS, "estimated")}
                self._new_row(event, event["step"], **counts, cached_share=round(share, 4))
            case "model_failed" if event["charged"] or event["cost"]:
                self._new_row(event, event["step"], lost_tokens=event["charged"], error=event["error"])
            case "usage_reported":
                self._new_row(event, 0, lost_tokens=event["tokens"])
            case "call_finished" if event["content"]:
                step = int(event["call"].partition(".")[0])
                row = self._steps.get((event["task"], step)) or self._new_row(event, step)
                tokens = estimate_tokens(event["content"]["text"])
                results = [*row["largest_results"], {"call": event["call"], "tool": event["tool"], "tokens": tokens}]
                row["largest_results"] = sorted(results, key=lambda each: -each["tokens"])[:_LARGEST]
            case _:
                pass

    def rows(self) -> list[Json]:
        """List the rows by task. A task that used no tokens, such as a workflow's, has none."""
        charged = dict.fromkeys(row["task"] for row in self._rows if row["model"] or row["lost_tokens"])
        order = {task: place for place, task in enumerate(charged)}
        return sorted((row for row in self._rows if row["task"] in order), key=lambda row: order[row["task"]])

    def _new_row(self, event: Json, step: int, **amounts: object) -> Json:
        row: Json = {"task": event["task"], "agent": event["agent"], "step": step, "model": event.get("model", "")}
        row |= dict.fromkeys((*_COUNTS, "lost_tokens", "cached_share"), 0)
        row |= {"cost": event.get("cost", 0), "estimated": False, "error": None, "largest_results": [], **amounts}
        self._rows.append(row)
        self._steps[event["task"], step] = row
        return row
