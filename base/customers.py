"""How a service's customer is named: in a request's header, and as a user, such as `shop~cust-17`."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote
from uuid import UUID

from .errors import RemitError
from .text import quoted

CUSTOMER_HEADER = "Remit-Customer"
SEPARATOR = "~"
"""No name in `[users]` has it, so a customer can never be one of those users."""

_LONGEST_USER = 128
_ESCAPED = re.compile(r"[^A-Za-z0-9_@-]")


def header_for(customer: object) -> dict[str, str]:
    """The header with which a request is made for this customer. Raises RemitError."""
    if isinstance(customer, bool) or not isinstance(customer, str | int | UUID):
        raise RemitError("bad_request", f"a customer's id is text, an integer or a UUID, not {type(customer).__name__}")
    return {CUSTOMER_HEADER: quote(_checked(str(customer)), safe="@")}


def acting_user(sender: str, headers: Mapping[str, str]) -> str:
    """Whom a request is from: its sender, or the sender's customer that it names. The roster has the rights of both."""
    given = [value for name, value in headers.items() if name.strip().lower() == CUSTOMER_HEADER.lower()]
    if not given:
        return sender
    if len(given) > 1:
        raise RemitError("bad_request", f"a request has one {CUSTOMER_HEADER} header at most")
    if SEPARATOR in sender:
        raise RemitError("forbidden", "a customer cannot act for customers")
    try:
        customer = _checked(unquote(given[0].strip(), errors="strict"))
    except UnicodeError:
        raise RemitError("bad_request", f"the {CUSTOMER_HEADER} header is not percent-encoded UTF-8") from None
    # A user's name stands in subjects. No two ids may give the same one.
    escaped = _ESCAPED.sub(lambda found: "".join(f"={byte:02X}" for byte in found[0].encode()), customer)
    if len(escaped) > (room := _LONGEST_USER - len(sender) - 1):
        raise RemitError(
            "bad_request",
            f"the customer's id {quoted(customer)} is longer than {room} characters, "
            "where each byte but A-Z, a-z, 0-9, _, - and @ counts as three",
        )
    return f"{sender}{SEPARATOR}{escaped}"


def service_of(user: str) -> str | None:
    """The service whose customer this user is, if they are one."""
    service, _, customer = user.partition(SEPARATOR)
    return service if service and customer else None


def customer_of(user: str) -> str:
    """A customer's id as their service gave it."""
    return unquote(user.partition(SEPARATOR)[2].replace("=", "%"))


def all_customers(service: str) -> str:
    """Stands for all of a service's customers in a set of owners."""
    return service + SEPARATOR


def _checked(customer: str) -> str:
    if not customer or customer != customer.strip() or not customer.isprintable():
        problem = "is empty, has a space at either end, or has a character that cannot be printed"
        raise RemitError("bad_request", f"the customer's id {customer[:140]!a} {problem}")
    return customer
