from datetime import UTC, datetime

import pytest

from remit.api.decisions import AnswerRequest, ApproveRequest
from remit.api.missions import GetRequest, ListRequest
from remit.base.errors import RemitError
from remit.gateway.verbs.parse_time import read_past
from remit.gateway.verbs.requests import read_request

NOW = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


def test_a_request_as_people_type_it_equals_the_clean_one():
    typed = '\ufeff \r\n{"state": " Input-Required ", "agent": " cash ", "limit": "5", "after": ""}\r\n'
    assert read_request(typed.encode(), ListRequest) == ListRequest(state="input_required", agent="cash", limit=5)
    assert read_request(b'{"state": "CANCELLED", "after": null}', ListRequest) == ListRequest(state="canceled")
    assert read_request(b"", ListRequest) == read_request(b" \n", ListRequest) == ListRequest()


def test_what_a_person_wrote_is_left_alone():
    assert read_request(b'{"id": "a", "question": "t1.q1", "text": " Yes "}', AnswerRequest).text == " Yes "
    assert read_request(
        b'{"id": "a", "proposal": "T1.P1", "arguments": {"state": " X "}}', ApproveRequest
    ) == ApproveRequest(id="a", proposal="t1.p1", arguments={"state": " X "})


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b'{"id": "a", "wiat": 1}', "bad_request", "did you mean 'wait'"),
        (b"{}", "bad_request", "missing key 'id'"),
        (b'{"id": " "}', "bad_request", "id: "),
        (b'{"id": "a", "wait": -1}', "bad_request", "wait: "),
        (b'{"id": "a", "wait": "nan"}', "bad_request", "wait: "),
        (b'["a"]', "bad_request", "must be a JSON object"),
        (b"q4", "bad_json", "not valid JSON"),
        (b'{"id": "\xff"}', "bad_json", "not valid JSON"),
        (b"[" * 100_000, "too_deep", "32 levels"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unusable_request_names_its_cause(body, code, cause):
    with pytest.raises(RemitError, match=cause) as refused:
        read_request(body, GetRequest)
    assert refused.value.code == code


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("2026-03-04", ["2026-03-04", "20260304", 20260304, "2026/3/4", "4 March 2026", "mar 4th, 2026", " Today "]),
        ("2026-03-25", ["25.03.2026", "3/25/2026"]),
        ("2026-03-03", ["03/03/2026", "yesterday", "tuesday", "3 March"]),
        ("2026-03-04T07:30", ["2h", "120 minutes ago"]),
        ("2026-03-04T09:30", ["2026-03-04t09:30z", "2026-03-04T10:30:00+01:00", "2026-03-04 10:30 GMT+1", "now"]),
        ("2026-03-04T09:30", ["Wed, 04 Mar 2026 09:30:00 GMT", "Mar 4, 2026 9:30 am", "Wed Mar  4 09:30:00 UTC 2026"]),
        ("2026-03-04T09:30", [1772616600, 1772616600.0, "1772616600000", 1772616600000.0]),
        ("2026-03-04T09:30:00.123456", ["2026-03-04T09:30:00.123456Z"]),
    ],
)
def test_spellings_of_one_time(meant, spellings):
    expected = datetime.fromisoformat(meant).replace(tzinfo=UTC)
    assert [read_past(spelling, "since", NOW) for spelling in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("03/04/2026", "which is the day"),
        ("4/3/26", "year of four digits"),
        ("May 4", "year of four digits"),
        ("2026-03", "needs a day"),
        ("09:30", "needs a day"),
        ("2026-03-04 09:30 CST", "zone CST"),
        ("3M", "minutes or months"),
        ("2026-02-30", "not a time"),
        ("2026-13-04", "not a time"),
        ("999999w", "not a time"),
        ("soon", "not a time"),
    ],
)
def test_an_unclear_time_is_refused(given, cause):
    with pytest.raises(RemitError, match=f"^since: .*{cause}"):
        read_past(given, "since", NOW)
