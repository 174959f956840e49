"""Signatures and results as people write them."""

from __future__ import annotations

import io
import json
import sqlite3
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal
from uuid import UUID

import msgspec
import pytest
from annotated_types import Gt, MaxLen
from pydantic import BaseModel, Field, PositiveInt, field_validator

from remit import ToolContext, tool
from remit.base.errors import RemitError
from remit.tools.base import ToolInvocation
from remit.tools.function_tool import FunctionTool
from remit.tools.output import to_output
from remit.tools.workflow.pydantic_state import state_type
from remit.tools.workflow.state import Extend, Replace


class Size(Enum):
    SMALL = "small"


class Line(BaseModel):
    cents: int = Field(gt=0, alias="euros", description="The price")
    size: Size = Size.SMALL
    weight: float = 1
    hidden: int = Field(0, exclude=True)
    parts: list[Line] = []

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        if euros == 13:
            raise ValueError("Unlucky")
        return euros * 100


@dataclass
class Box:
    label: Annotated[str, "What is on it"]
    count: int = Field(1, le=3)


@dataclass
class Bag:
    litres: int


@dataclass
class Tin:
    grams: int


def order(
    context: ToolContext[OnlyForTypeCheckers],  # noqa: F821
    euros: Annotated[int, Field(le=100)],
    limit: int = Field(5, description="How many"),
    tags: list[str] = Field(default_factory=list),  # noqa: B008
    sender: str = Field("shop", alias="from"),
    sizes: Annotated[list[Annotated[int, Gt(0)]], MaxLen(2)] | None = None,
    level: Annotated[int, msgspec.Meta(ge=1)] = 1,
    note: Annotated[str, "For the driver"] = "",
    speed: Annotated[Literal["fast", "slow"], Field(description="How")] = "slow",
    where: Path = Path("out"),
    line: Line | None = None,
    box: Box | None = None,
    pack: Bag | Tin | None = None,
    count: PositiveInt = 1,
    when: Annotated[tuple[date, datetime, UUID, Decimal] | None, Field()] = None,
):
    SEEN.update(locals())


SEEN = {}
ORDER = FunctionTool(tool(order))


async def test_the_function_gets_objects_and_defaults():
    when = ["2026-01-02", "2026-01-02T03:04:05", str(UUID(int=1)), "1.10"]
    given = {"euros": "7", "from": "me", "limit": None, "speed": "Fast", "where": "a/b", "when": when}
    given |= {"line": {"euros": 2, "hidden": 9, "parts": [{"euros": 1}]}, "box": {"label": "x"}, "pack": {"grams": 3}}
    arguments = ORDER.validate(given)
    assert ORDER.validate(arguments) == arguments
    await ORDER.run(arguments, ToolInvocation(ToolContext(user="ana"), None))
    expected = {"euros": 7, "limit": 5, "tags": [], "sender": "me", "speed": "fast", "where": Path("a/b")}
    expected |= {"box": Box("x", 1), "pack": Tin(3), "context": ToolContext(user="ana")}
    assert {name: SEEN[name] for name in expected} == expected
    assert (SEEN["line"].cents, SEEN["line"].parts[0].cents) == (200, 100)
    assert SEEN["when"] == (date(2026, 1, 2), datetime.fromisoformat(when[1]), UUID(int=1), Decimal("1.10"))
    judged = ORDER.with_defaults(arguments)
    assert (judged["limit"], judged["line"]["euros"], judged["line"]["hidden"]) == (5, 200, 9)
    tool(order)(None, 1)
    assert (SEEN["limit"], SEEN["tags"]) == (5, [])


def test_the_model_is_told_constraints_defaults_and_descriptions():
    schema = ORDER.spec.parameters
    told = schema["properties"]
    assert schema["required"] == ["euros"] and "context" not in told and list(schema["$defs"]) == ["Line"]
    assert told["euros"] == {"type": "integer", "maximum": 100}
    assert told["limit"] == {"type": "integer", "default": 5, "description": "How many"}
    assert told["note"]["description"] == "For the driver" and told["where"] == {"type": "string", "default": "out"}
    assert told["box"]["anyOf"][0]["properties"]["label"]["description"] == "What is on it"


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"euros": 5000}, "euros: input should be less than or equal to 100"),
        ({"euros": None}, "euros: input should be a valid integer"),
        ({"sizes": [1, 0]}, r"sizes\[1\]: input should be greater than 0"),
        ({"sizes": [1, 1, 1]}, "at most 2"),
        ({"level": 0}, ">= 1"),
        ({"count": 0}, "greater than 0"),
        ({"where": 5}, "where: expected str"),
        ({"box": {"label": "x", "count": 4}}, "box.count"),
        ({"line": {"euros": 1, "parts": [{"euros": 13}]}}, r"line.parts\[0\].euros: Unlucky"),
        ({"line": {"euros": 1, "sise": "small"}}, "line.sise"),
        ({"line": {"euros": 1, "weight": "nan"}}, "finite"),
    ],
)
def test_constraints_count(given, problem):
    with pytest.raises(RemitError, match=problem):
        ORDER.validate({"euros": 1} | given)


def test_a_constraint_that_would_not_count_is_refused():
    def mixed(lines: Annotated[list[Line], msgspec.Meta(max_length=1)]): ...

    with pytest.raises(RemitError, match="mixes msgspec with Pydantic"):
        FunctionTool(tool(mixed))


def test_pydantic_is_not_imported_for_other_tools():
    code = """
import sys, pathlib, typing, remit.tools.processes.host as host, remit
def f(a: pathlib.Path, b: typing.Annotated[str, "B"]): ...
host.FunctionTool(remit.tool(f)).validate({"a": "x", "b": "y"})
assert "pydantic" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


class Order(BaseModel):
    total: Replace[int] = Field(0, le=100)
    boxes: Extend[list[Box]] = []


def test_a_workflows_state_keeps_its_constraints():
    state = state_type(Order)
    assert state.initial("", {"total": 5}) == {"total": 5, "boxes": []}
    assert state.checked("n", {"boxes": [Box("x", 2)]}) == {"boxes": [{"label": "x", "count": 2}]}
    assert state.schema_for("total")["properties"]["total"]["maximum"] == 100
    for wrong in (lambda: state.initial("", {"total": 101}), lambda: state.checked("n", {"total": 101})):
        with pytest.raises(RemitError, match="less than or equal to 100"):
            wrong()


def shown(result):
    return json.loads(to_output(result).text)


def test_tables_keep_their_labels_and_all_rows():
    pd, np = pytest.importorskip("pandas"), pytest.importorskip("numpy")
    frame = pd.DataFrame({"region": ["north", "south"] * 40, "units": range(80)})
    assert shown(frame) == frame.to_dict("records")
    assert shown({"sums": frame.groupby("region").units.sum()}) == {"sums": {"north": 1560, "south": 1600}}
    assert shown(frame.groupby("region").max())[0] == {"region": "north", "units": 78}
    assert shown(frame.groupby(["region", "units"]).size())[0] == {"region": "north", "units": 0, "value": 1}
    assert shown(pd.Series([1, 2], ["a", "a"])) == [{"index": "a", "value": 1}, {"index": "a", "value": 2}]
    assert shown(pd.DataFrame([[1, 2]], columns=["a", "a"])) == {"columns": ["a", "a"], "rows": [[1, 2]]}
    assert shown(frame[:0]) == {"columns": ["region", "units"], "rows": []}
    assert shown(pd.Series([np.nan], pd.to_datetime(["2026-01-02"]))) == {"2026-01-02T00:00:00": None}
    assert shown([pd.NA, pd.NaT, np.float32(0.5), np.bool_(True)]) == [None, None, 0.5, True]
    assert shown({(np.int64(1), "a"): np.arange(2000)}) == {'[1,"a"]': list(range(2000))}
    assert shown(np.array(["2026-01-02"], "datetime64[ns]"))[0].startswith("2026-01-02T")


def test_no_object_becomes_an_address_or_is_shortened_unnoticed():
    class Plain:
        def __init__(self):
            self.name, self._token = "Ana", "secret"

    class Table:
        def to_dicts(self):
            return [{"a": 1}]

    class Brief:
        def __repr__(self):
            return "1, 2, ..., 9"

    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    assert shown(database.execute("select 1 as a")) == shown(Table()) == shown([namedtuple("Row", "a")(1)])
    database.close()
    assert shown([Plain(), Bag(Plain())]) == [{"name": "Ana"}, {"litres": {"name": "Ana"}}]
    assert shown({1: "a", "1": "b"}) == [["1", "a"], ["1", "b"]]
    assert "may leave parts out" in shown(Brief())
    assert "cannot be shown" in shown(object()) and "0x" not in shown(object())


def test_figures_and_images_become_files():
    figure, image = pytest.importorskip("matplotlib.figure").Figure((1, 1)), pytest.importorskip("PIL.Image")
    lines = figure.subplots().plot([1, 2])
    output = to_output({"plot": lines, "again": figure, "scan": image.new("CMYK", (3, 2))})
    assert [image.open(io.BytesIO(file.content)).format for file in output.files] == ["PNG", "PNG"]
    assert json.loads(output.text)["again"]["file"] == output.files[0].name


def test_a_default_within_annotated_counts():
    def page(size: Annotated[int, Field(default=3)]): ...

    assert FunctionTool(tool(page)).with_defaults({}) == {"size": 3}


@pytest.mark.parametrize("default", [msgspec.field(default=3), field(default=3)], ids=["msgspec", "dataclasses"])
def test_a_field_that_only_a_class_reads_is_refused_as_a_default(default):
    @tool
    def count(limit: int = default): ...

    with pytest.raises(RemitError, match=r"'limit' has a `field`.*give the default itself"):
        FunctionTool(count)
