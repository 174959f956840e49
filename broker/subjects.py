"""Every subject and stream name. Callers pass only tokens checked by `events.ids`."""

import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING

from ..events.ids import TaskId

if TYPE_CHECKING:  # These load cryptography, which a client does not need.
    from ..events.crypto.grants import Grant
    from ..events.edits import RecordId

MISSIONS = "REMIT_MISSIONS"
WORK = "REMIT_WORK"
CONTROL = "REMIT_CONTROL"
TIMERS = "REMIT_TIMERS"
TURNS = "REMIT_TURNS"
NOTICES = "REMIT_NOTICES"
CONVERSATIONS = "REMIT_CONVERSATIONS"
RECORDS = "REMIT_RECORDS"
SYNC = "REMIT_SYNC"
GRANTED = "REMIT_GRANTED"
LEDGER = "REMIT_LEDGER"
KEYS = "REMIT_KEYS"
DIRECTORY = "REMIT_DIRECTORY"
BLOBS = "REMIT_BLOBS"
ANNEX = "REMIT_ANNEX"
PUSHES = "REMIT_PUSHES"
SCHEDULES = "REMIT_SCHEDULES"
ALARMS = "REMIT_ALARMS"
TRIGGERS = "REMIT_TRIGGERS"
FEEDS = "REMIT_FEEDS"

DEPLOYMENT = "remit.key.deployment"
DIRECTORY_KEY = "remit.key.directory"
RESTORE = "remit.key.restore"
ROSTER = "remit.directory.users"
NOTICE = "remit.notice"
PUSH = "remit.push"
KEY_CHANGED = "remit.worker.keys"
ROLL_CALL = "remit.worker.roll-call"
TURN_DELIVERY = "remit.worker.turns"


def mission(agent: str, user: str) -> str:
    return f"remit.agent.{agent}.mission.{user}"


def work(agent: str) -> str:
    return f"remit.agent.{agent}.work"


def control(agent: str) -> str:
    return f"remit.agent.{agent}.control"


def timer(agent: str) -> str:
    return f"remit.agent.{agent}.timer"


def turn(user: str) -> str:
    return f"remit.turn.{user}"


def conversation(user: str, agent: str, name: str, mission: str) -> str:
    return f"remit.conversation.{user}.{agent}.{name}.{mission}"


def record(id: "RecordId", part: str) -> str:
    return f"remit.record.{id.user}.{id.module}.{id.record}.{part}"


def ledger(name: str) -> str:
    return f"remit.ledger.{name}"


def api(user: str, verb: str) -> str:
    return f"remit.api.{user}.{verb}"


def live(user: str, mission: str, kind: str) -> str:
    return f"remit.live.{user}.{mission}.{kind}"


def runner(worker: str) -> str:
    return f"remit.worker.{worker}.changed"


@lru_cache(4096)
def shard_of(user: str, mission: str, shards: int) -> int:
    return int.from_bytes(hashlib.sha256(f"{user}.{mission}".encode()).digest()[:4]) % shards


def log_stream(shard: int) -> str:
    return f"REMIT_LOG_{shard}"


def log(shard: int, id: TaskId) -> str:
    return f"remit.log.{shard}.{id}"


def task_in(log_subject: str) -> TaskId | None:
    tokens = log_subject.split(".")
    return TaskId(*tokens[3:]) if len(tokens) == 6 else None


def metadata(user: str, mission: str, rest: str) -> str:
    return f"remit.annex.{user}.{mission}.{rest}"


def schedule(user: str, id: str, rest: str) -> str:
    return f"remit.schedule.{user}.{id}.{rest}"


def alarm(user: str, schedule: str) -> str:
    return f"remit.alarm.{user}.{schedule}"


def trigger(user: str, name: str) -> str:
    return f"remit.trigger.{user}.{name}"


def feed(digest: str) -> str:
    return f"remit.feed.{digest}"


def route(name: str, user: str, schedule: str) -> str:
    return f"remit.directory.route.{name}.{user}.{schedule}"


def schedule_key(user: str, id: str, serial: str) -> str:
    return f"remit.key.schedule.{user}.{id}.{serial}"


def user_key(user: str) -> str:
    return f"remit.key.user.{user}"


def identity(user: str) -> str:
    return f"remit.key.identity.{user}"


def issuer(root: str, user: str) -> str:
    return f"remit.key.issuer.{root}.{user}"


def sync(user: str, rest: str) -> str:
    return f"remit.sync.{user}.{rest}"


def lent(key_subject: str, grant: str) -> str:
    return f"{key_subject}.lent.{grant}"


def granted(user: str, grant: "Grant", kind: str) -> str:
    return f"remit.granted.{grant.worker.fingerprint}.{user}.{grant.id}.{kind}"


def all_granted(fingerprint: str) -> str:
    return f"remit.granted.{fingerprint}.>"


def named_worker(name: str) -> str:
    return f"remit.directory.worker.{name}"


def mission_key(user: str, mission: str) -> str:
    return f"remit.key.mission.{user}.{mission}"


def certificate(writer: str) -> str:
    return f"remit.key.writer.{writer}"


def card(agent: str) -> str:
    return f"remit.directory.agent.{agent}"


def definition(version: str) -> str:
    return f"remit.directory.definition.{version}"


def token(id: str) -> str:
    return f"remit.directory.token.{id}"


def inbox(user: str) -> str:
    return f"_INBOX_{user}"
