import json
import random

import pytest

from remit import Check
from remit.tools.guards.credentials import secrets
from remit.tools.guards.personal import personal_data

# Made-up values, joined here so that no scanner takes this file for a leak.
SECRETS = [
    "AKIA" + "IOSFODNN7EXAMPLE",
    "ghp_" + "a1B2" * 9,
    "glpat-" + "a1B2c" * 4,
    "xoxb-" + "1234-5678-abcDEF123",
    "sk_live_" + "a1B2" * 6,
    "sk-ant-" + "a1B2-" * 9 + "x",
    "pypi-AgEIcHlwaS5vcmc" + "a1B2" * 20,
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    "SU" + "A2B3" * 14,
    "-----BEGIN RSA " + "PRIVATE KEY-----\r\nMIIE\r\nowIB\r\n-----END RSA PRIVATE KEY-----",
]
PERSONAL = [
    ("email", "Zoë.O'Neil+tax@Example.co.uk"),
    ("phone", "+44 (20) 7946-0958"),
    ("card", "4111 1111 1111 1111"),
    ("card", "3782-822463-10005"),
    ("iban", "DE89 3704 0044 0532 0130 00"),
    ("iban", "gb82west12345698765432"),
    ("us_ssn", "536-90-4399"),
]
CASES = [*((secrets, "secret", value) for value in SECRETS), *((personal_data, *case) for case in PERSONAL)]


def redacted(guardrail, text, **options):
    verdict = guardrail(Check(text=text), **options)
    return verdict.text if verdict else text


@pytest.mark.parametrize(("guardrail", "kind", "value"), CASES)
def test_all_of_a_value_goes_and_nothing_else_in_text_and_in_json(guardrail, kind, value):
    text, clean = f"Größe 12:\n{value} 2026 ends", f"Größe 12:\n[redacted {kind}] 2026 ends"
    verdict = guardrail(Check(text=text))
    assert (verdict.text, verdict.reason) == (clean, f"found {kind} (1)")
    assert json.loads(redacted(guardrail, json.dumps({"a": [text, 1.5]}))) == {"a": [clean, 1.5]}
    assert guardrail(Check(text=clean)) is None


@pytest.mark.parametrize(
    "form",
    ["DB_PASSWORD={}\r\n", '{{"apiKey": "{}"}}', "postgres://ann:{}@db/x", "Authorization: Bearer {}", "secret: '{}'"],
)
def test_a_secret_is_known_by_what_stands_before_it(form):
    clean = form.format("[redacted secret]")
    assert redacted(secrets, form.format("hunter2hunter2")) == clean
    assert secrets(Check(text=clean)) is None


def test_ordinary_figures_stay():
    text = "INV-2026-0017 of 2026-03-01: 1,234,567.89 EUR, +12.5 %, order 4111 1111 1111 1112. Reset your password."
    assert (secrets(Check(text=text)), personal_data(Check(text=text), region="US")) == (None, None)


def test_kinds_and_region_choose_what_is_found():
    text = "ann@example.org, 020 7946 0958"
    assert redacted(personal_data, text) == "[redacted email], 020 7946 0958"
    assert redacted(personal_data, text, kinds=("phone",), region=" gb") == "ann@example.org, [redacted phone]"


@pytest.mark.parametrize(
    ("region", "number"),
    [("US", "(415) 555-2671"), ("US", "1-415-555-2671"), ("FR", "06 12 34 56 78"), ("DE", "030/123456")],
)
def test_a_national_number_is_found_as_people_write_it(region, number):
    assert redacted(personal_data, f"No. 7, {number}.", region=region) == "No. 7, [redacted phone]."


def test_json_stays_json_and_loses_every_value():
    chance = random.Random(3)
    filler = ['"', "\\", "\n", "é😀", "{", "password: ", "12", ""]
    for _ in range(300):
        guardrail, _, value = chance.choice(CASES)
        before, after = ("".join(chance.choices(filler, k=3)) for _ in range(2))
        text = json.dumps({before: [f"{before} {value} {after}", 7]}, ensure_ascii=chance.random() < 0.5)
        ((result, number),) = json.loads(redacted(guardrail, text)).values()
        assert value[-8:] not in result and number == 7
