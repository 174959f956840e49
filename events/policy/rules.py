"""An agent's rule for one tool or delegate. Conditions on arguments can only make it stricter."""

import operator
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.json import Json
from ..values import Policy, Value
from .matching import fits_as_one, folded, may_lead_to, readings
from .rights import OWNER, Approvers

_CONDITION = re.compile(
    r"([\w-]+(?:\.[\w-]+)*)(?:\s*(>=|<=|==|!=|>|<)\s*|\s+((?:not\s+)?(?:in|like))\s+)(.+)", re.DOTALL | re.IGNORECASE
)
_ORDER = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Condition(Value):
    """A test on one argument of a call, such as `amount > 100`."""

    path: tuple[str, ...]
    operator: str
    value: Any

    def __str__(self) -> str:
        return f"{'.'.join(self.path)} {self.operator} {msgspec.json.encode(self.value).decode()}"

    def holds(self, arguments: Json) -> bool:
        """Test a call's arguments. In doubt it holds, so that no odd spelling of a value gets around a rule."""
        try:
            return within_limit(any, map(self._holds_for, _values_at(arguments, self.path)))
        except TooSlowError:
            return True

    def _holds_for(self, found: Any) -> bool:
        if compare := _ORDER.get(self.operator):
            number = _number(found)
            return number is None or compare(number, Decimal(str(self.value)))
        wanted = self.value if self.operator.endswith("in") else [self.value]
        if self.operator == "not like":
            return not (isinstance(found, str) and fits_as_one(found, self.value))
        if self.operator in ("!=", "not in"):
            return not any(_is_exactly(found, each) for each in wanted)
        return any(self._may_be(str(part), str(each)) for part in _parts_of(found) for each in wanted)

    def _may_be(self, text: str, wanted: str) -> bool:
        wanted = folded(wanted)
        if may_lead_to(text, wanted):
            return True
        if self.operator == "like":
            return any(fnmatchcase(each, wanted) for each in readings(text, wanted))
        return any(each == wanted or _is_same_number(each, wanted) for each in readings(text, wanted))


class Rule(Value):
    """Whether calls of a tool run, need approval or are denied, and who approves them."""

    policy: Policy
    propose_if: tuple[Condition, ...] = ()
    deny_if: tuple[Condition, ...] = ()
    approvers: Approvers = OWNER

    def apply(self, arguments: Json) -> tuple[Policy, Condition | None]:
        """The policy for one call, and the condition that decided it, if any."""
        if self.policy == "deny":
            return "deny", None
        if condition := next((each for each in self.deny_if if each.holds(arguments)), None):
            return "deny", condition
        if condition := next((each for each in self.propose_if if each.holds(arguments)), None):
            return "propose", condition
        return self.policy, None


DENY = Rule("deny")


def parse_condition(text: str) -> Condition:
    """Read a condition as the configuration writes it. Raises ValueError."""
    if (match := _CONDITION.fullmatch(text.strip())) is None:
        raise ValueError("write an argument, then one of > >= < <= == != in, not in, like, not like, then a value")
    sign, literal = match[2] or " ".join(match[3].lower().split()), match[4].strip()
    try:
        value = msgspec.toml.decode(f"value = {literal}")["value"]
    except msgspec.DecodeError:
        raise ValueError(f"{literal} is no value; write a number without separators, or put text in quotes") from None
    if sign in _ORDER and (isinstance(value, str) or _number(value) is None):
        raise ValueError(f"'{sign}' needs a number")
    if sign.endswith("in") != isinstance(value, list):
        raise ValueError("a list in brackets goes with 'in' and 'not in', and only with those")
    if sign.endswith("like") and not isinstance(value, str):
        raise ValueError(f"'{sign}' needs a pattern in quotes, such as '*@example.com'")
    return Condition(tuple(match[1].split(".")), sign, msgspec.to_builtins(value))


def _values_at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    """Each item of a list on the way counts. What is missing is None."""
    if isinstance(value, list):
        for item in value:
            yield from _values_at(item, path)
    elif path:
        yield from _values_at(value.get(path[0]) if isinstance(value, dict) else None, path[1:])
    else:
        yield value


def _number(value: Any) -> Decimal | None:
    # A Decimal argument travels as text.
    try:
        number = Decimal(str(value)) if type(value) in (int, float, str) else None
    except InvalidOperation:
        return None
    return number if number is not None and number.is_finite() else None


def _is_same_number(one: Any, other: Any) -> bool:
    return (number := _number(one)) is not None and number == _number(other)


def _is_exactly(found: Any, wanted: Any) -> bool:
    if type(wanted) in (int, float):
        return _is_same_number(found, wanted)
    return type(found) is type(wanted) and found == wanted


def _parts_of(value: Any) -> Iterator[Any]:
    """The value, and each key and value inside it."""
    if isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _parts_of(part)
    if value is not None:
        yield value
