"""Support for a bank's customers. The application says who is asking, and the model cannot ask about anyone else."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from pydantic import BaseModel, Field

from remit import ToolContext, lifespan, tool

Bank = ToolContext[sqlite3.Connection]


class Answer(BaseModel):
    advice: str = Field(description="What to tell the customer")
    freeze_card: bool = Field(description="Whether the card should be frozen")
    risk: int = Field(ge=0, le=10, description="How likely it is that money is being lost")


@lifespan
def database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        db.execute("create table accounts (id, name, cents, pending_cents)")
        db.executemany("insert into accounts values (?, ?, ?, ?)", [(7, "Ines", 81240, -1990), (8, "Tomas", 530, 0)])
        yield db


def account(context: Bank) -> tuple[str, int, int]:
    query = "select name, cents, pending_cents from accounts where id = ?"
    if row := context.shared.execute(query, [context.private["customer"]]).fetchone():
        return row
    raise LookupError("there is no such customer")


def instructions(context: Bank) -> str:
    return f"You are talking to {account(context)[0]}. Greet them by name."


@tool(effect="read")
def balance(context: Bank, with_pending: bool) -> str:
    """The customer's balance, with or without payments that have yet to clear."""
    _, cents, pending = account(context)
    return f"{(cents + pending * with_pending) / 100:.2f} EUR"
