from __future__ import annotations

import enum
import inspect
import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, NotRequired, TypedDict

import msgspec
import pytest

from remit import File, ToolContext, tool
from remit.base.errors import RemitError
from remit.base.json_schema import check_schema, violation
from remit.tools.base import ToolInvocation
from remit.tools.function_tool import FunctionTool


@tool(effect="read", timeout_seconds=5)
def bill(
    context: ToolContext,
    days: Annotated[int, msgspec.Meta(ge=1)],
    lines: list[Line] = (),
    tone: Literal["kind", "firm"] = "kind",
    due: date | None = None,
    currency: Currency | None = None,
    addresses: dict[str, Address] | None = None,
    rate: float = 1.0,
    part: Part | None = None,
):
    """Bill a customer.

    Args:
        days: Days to pay.

    Returns:
        The invoice number.
    """
    return repr((context.user, days, lines, due, currency))


@dataclass
class Line:
    amount: Decimal
    note: str = ""


class Currency(enum.Enum):
    EUR = "EUR"
    USD = "USD"


class Address(TypedDict):
    city: str
    street: NotRequired[str]


class Part(msgspec.Struct):
    parts: list[Part] = []


BILL = FunctionTool(bill)


def test_spec_comes_from_hints_and_docstring():
    assert (BILL.name, BILL.effect, BILL.timeout_seconds, BILL.wants_files) == ("bill", "read", 5, True)
    assert BILL.spec.description.startswith("Bill a customer.")
    assert "The invoice number." in BILL.spec.description
    assert "Days to pay" not in BILL.spec.description
    schema = BILL.spec.parameters
    assert schema["required"] == ["days"]
    assert "context" not in schema["properties"]
    assert schema["properties"]["days"] == {"type": "integer", "minimum": 1, "description": "Days to pay."}
    assert schema["properties"]["tone"]["default"] == "kind"
    assert schema["properties"]["lines"]["items"]["required"] == ["amount"]


def test_only_recursive_types_keep_references():
    schema = BILL.spec.parameters
    check_schema(schema)
    assert list(schema["$defs"]) == ["Part"]
    assert violation(schema, {"days": 1, "part": {"parts": [{"parts": []}]}}) is None
    assert violation(schema, {"days": 1, "part": {"parts": [{"parts": 3}]}}) is not None


async def test_arguments_are_normalized_once_and_arrive_typed():
    given = {"days": "30", "lines": [{"amount": "1.50"}], "tone": None, "due": "2026-01-31", "currency": " eur"}
    normal = BILL.validate(given)
    assert normal == {"days": 30, "lines": [{"amount": "1.50"}], "due": "2026-01-31", "currency": "EUR"}
    assert BILL.validate(json.loads(json.dumps(normal))) == normal
    output = await BILL.run(normal, ToolInvocation(ToolContext(user="clerk"), None))
    assert output.text == repr(("clerk", 30, [Line(Decimal("1.50"))], date(2026, 1, 31), Currency.EUR))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "missing argument 'days'"),
        ({"day": 3}, "day: unknown argument; did you mean 'days'?"),
        ({"days": "soon"}, "days: expected int, got str (given: 'soon')"),
        ({"days": 0}, "days: expected int >= 1 (given: 0)"),
        ({"days": None}, "days: expected int, got null"),
        ({"days": 1, "tone": "firmm"}, "tone: 'firmm' is not allowed; did you mean 'firm'?"),
        ({"days": 1, "rate": "nan"}, "rate: expected a finite number (given: 'nan')"),
        ({"days": 1, "lines": [{"amount": 1, "notes": ""}]}, "lines[0].notes: unknown key; did you mean 'note'?"),
        ({"days": 1, "addresses": {"home": {}}}, "addresses.home: missing key 'city'"),
        ([30], "expected a JSON object (given: [30])"),
    ],
)
def test_bad_arguments_say_what_to_change(arguments, problem):
    with pytest.raises(RemitError) as caught:
        BILL.validate(arguments)
    assert (caught.value.code, caught.value.message) == ("bad_arguments", f"bad arguments for bill: {problem}")


def test_a_model_cannot_supply_the_context():
    with pytest.raises(RemitError, match="context: unknown argument"):
        BILL.validate({"days": 1, "context": {"user": "owner"}})


def test_endless_nesting_is_a_bad_argument():
    part = {}
    for _ in range(5000):
        part = {"parts": [part]}
    with pytest.raises(RemitError, match="nested too deeply"):
        BILL.validate({"days": 1, "part": part})


def test_tagged_unions_choose_by_tag():
    class Mail(msgspec.Struct, tag="mail"):
        to: str

    class Call(msgspec.Struct, tag="call"):
        number: int

    def contact(way): ...

    contact.__annotations__ = {"way": Mail | Call}
    made = FunctionTool(tool(contact))
    assert "$defs" not in json.dumps(made.spec.parameters)
    assert made.validate({"way": {"type": "call", "number": "5"}}) == {"way": {"type": "call", "number": 5}}
    with pytest.raises(RemitError, match="way: missing key 'type'"):
        made.validate({"way": {"to": "x"}})


async def test_a_decorated_function_is_still_a_function():
    async def double(number: int) -> NotImportedAtRunTime:  # noqa: F821
        return number * 2

    first, second = tool(double), tool(name="twice")(double)
    assert inspect.iscoroutinefunction(first)
    assert await first(2) == 4
    assert [(made.name, made.effect, made.timeout_seconds) for made in map(FunctionTool, (first, second))] == [
        ("double", "write", 300),
        ("twice", "write", 300),
    ]


def starred(*names: str): ...
def untyped(days): ...
def custom(where: threading.Thread): ...
def filed(attachment: File): ...
def misspelt(days: itn): ...  # noqa: F821
def yielding():
    yield 1


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (starred, r"no \*args"),
        (untyped, "'days' needs a type"),
        (custom, "'where' has the unsupported type threading.Thread; use str"),
        (filed, "context.files"),
        (misspelt, "name 'itn' is not defined"),
        (yielding, "cannot yield"),
    ],
)
def test_unusable_signatures_are_refused(function, problem):
    with pytest.raises(RemitError, match=problem):
        FunctionTool(tool(function))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"effect": "reads"}, "did you mean 'read'"),
        ({"timeout": 3}, "did you mean 'timeout_seconds'"),
        ({"timeout_seconds": 0}, "above 0"),
        ({"name": "ask"}, "Remit's own"),
        ({"name": "send mail"}, "1 to 64"),
    ],
)
def test_bad_options_are_refused(options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        tool(**options)(custom)


def test_importing_the_package_loads_nothing_more():
    code = "import sys, remit; print([name for name in sys.modules if name.startswith(('remit.', 'msgspec'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
