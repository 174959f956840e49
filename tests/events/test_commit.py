import msgspec
import pytest
from msgspec.structs import replace

from remit.base.errors import RemitError
from remit.events import types as e
from remit.events.content import Assignment, CallResult
from remit.events.crypto import commit as commits
from remit.events.crypto.sealing import Key
from remit.events.crypto.signing import Roots, Writer
from remit.events.fold import fold
from remit.events.ids import Actor, TaskId
from remit.events.values import Limits, Reply, ToolCall, Usage

ID = TaskId("me", "m")
LIMITS = Limits(4, 50, 25, 1000)
EVENTS = (
    e.TaskStarted("a", LIMITS, f"00-{'1' * 32}-{'2' * 16}-01", content=Assignment("secret")),
    e.TaskClaimed("w", 1, 1, "v"),
    e.ModelRequested(1, 300),
    e.ModelReplied(
        1, "m", "p", "tool_calls", Usage(90, 10), ("t", "delegate"), Reply("secret", (ToolCall("", "t", ""),) * 2)
    ),
    e.CallStarted("1.1", "t", "write", 1),
    e.TaskDelegated("1.2", "t1-1", "b", "a@v", replace(LIMITS, tasks=7, tokens=400), content=Assignment("secret")),
    e.CallFinished("1.1", "t", "ok", 1, CallResult("secret")),
    e.TaskReleased(),
)


def envelope(events, key):
    actor, clear, secret = commits.split(Actor("user", "me", "secret"), events)
    sealed = key.seal(secret, commits.place_of(ID, 1))
    return commits.Envelope(1, "me", "m", "t1", 1, "", 5, "d", "w", actor, "a", 0, "c", "", clear, sealed)


def test_a_commit_comes_back_whole_and_shows_no_content():
    key, writer = Key.generate(), Writer(Roots("k" * 32), "d")
    data = commits.to_bytes(commits.sign(envelope(EVENTS, key), writer.sign))
    assert b"secret" not in data
    read = commits.from_bytes(data)
    assert read.is_signed_by(writer.certificate.public_key)
    plain = key.open(read.envelope.sealed, commits.place_of(ID, 1))
    assert commits.join(read.envelope, plain) == (Actor("user", "me", "secret"), EVENTS)


@pytest.mark.parametrize(("id", "position"), [(ID, 2), (ID.relative("t1-1"), 1), (TaskId("other", "m"), 1)])
def test_a_sealed_part_opens_only_in_its_place(id, position):
    key = Key.generate()
    with pytest.raises(RemitError, match="altered or moved"):
        key.open(envelope(EVENTS, key).sealed, commits.place_of(id, position))


def test_lifecycle_lease_and_budget_fold_without_the_key():
    _, blank = commits.join(envelope(EVENTS, Key.generate()), None)
    for count in range(1, len(EVENTS) + 1):
        facts = [
            (task.state, task.lease, task.round, task.tokens_used, task.tasks_used, task.needs_worker)
            for task in (fold(ID, None, events[:count], 5) for events in (EVENTS, blank))
        ]
        assert facts[0] == facts[1]
    assert facts[1] == ("working", None, 1, 500, 8, False)


def test_an_old_event_is_upgraded_on_reading():
    class Old(e.ModelRequested, tag="model_requested/0"):
        def upgraded(self):
            return e.ModelRequested(self.step + 1, self.reserved)

    assert commits.join(envelope([Old(0, 9)], Key.generate()), None)[1] == (e.ModelRequested(1, 9),)


def test_every_event_has_a_versioned_tag_and_cannot_be_changed():
    assert all(kind.__struct_config__.tag.rpartition("/")[2].isdigit() for kind in e.EVENT_TYPES)
    assert all(kind.__struct_config__.frozen for kind in e.EVENT_TYPES)


def test_a_later_format_is_told_apart_from_garbage():
    later = msgspec.json.encode({"commit": {"v": 2, "writer": "w"}, "signature": b"s"})
    for data, writer in ((later, "w"), (b"{}", ""), (b"\xff", "")):
        with pytest.raises(commits.UnreadableError) as raised:
            commits.from_bytes(data)
        assert raised.value.writer == writer


def test_only_the_deployments_own_root_vouches_for_a_writer():
    ours, theirs = Roots("a" * 32), Roots("b" * 32)
    certificate = Writer(theirs, "d").certificate
    assert certificate.is_issued_by((theirs.signing.public_key,))
    assert not certificate.is_issued_by((ours.signing.public_key,))
    assert not replace(certificate, root=ours.signing.public_key).is_issued_by((ours.signing.public_key,))
