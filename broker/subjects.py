"""The names of all streams, and the functions that build subjects and take them apart.

Callers pass only wildcards, or tokens checked by `events.ids`. The strings are part of the stored format, so some
keep a word that the code no longer uses.
"""

import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING

from ..events.ids import RecordId, TaskId

if TYPE_CHECKING:  # It loads cryptography, which a client does not need.
    from ..events.crypto.grants import Grant

MISSIONS = "REMIT_MISSIONS"
WORK = "REMIT_WORK"
CONTROL = "REMIT_CONTROL"
TIMERS = "REMIT_TIMERS"
USER_QUEUES = "REMIT_TURNS"
NOTICES = "REMIT_NOTICES"
NOTIFICATIONS = "REMIT_NOTIFICATIONS"
CONVERSATIONS = "REMIT_CONVERSATIONS"
RECORDS = "REMIT_RECORDS"
SNAPSHOTS = "REMIT_SNAPSHOTS"
SYNC = "REMIT_SYNC"
GRANTED = "REMIT_GRANTED"
QUOTAS = "REMIT_LEDGER"
KEYS = "REMIT_KEYS"
DIRECTORY = "REMIT_DIRECTORY"
BLOBS = "REMIT_BLOBS"
METADATA = "REMIT_ANNEX"
PUSHES = "REMIT_PUSHES"
SCHEDULES = "REMIT_SCHEDULES"
ALARMS = "REMIT_ALARMS"
TRIGGERS = "REMIT_TRIGGERS"
FEEDS = "REMIT_FEEDS"
UPLOADS = "REMIT_UPLOADS"

DEPLOYMENT = "remit.key.deployment"
DIRECTORY_KEY = "remit.key.directory"
RESTORE = "remit.key.restore"
ROSTER = "remit.directory.users"
PROVIDERS = "remit.directory.providers"
ALL_RECORDS = "remit.record.>"
NOTICE = "remit.notice"
PUSH = "remit.push"
KEY_CHANGED = "remit.worker.keys"
ROLL_CALL = "remit.worker.roll-call"
USER_QUEUE_DELIVERY = "remit.worker.turns"


def mission(agent: str, user: str) -> str:
    return f"remit.agent.{agent}.mission.{user}"


def work(agent: str) -> str:
    return f"remit.agent.{agent}.work"


def control(agent: str) -> str:
    return f"remit.agent.{agent}.control"


def timer(agent: str) -> str:
    return f"remit.agent.{agent}.timer"


def user_queue(user: str) -> str:
    return f"remit.turn.{user}"


def conversation(user: str, agent: str, name: str, mission: str) -> str:
    return f"remit.conversation.{user}.{agent}.{name}.{mission}"


def record(id: RecordId, part: str) -> str:
    return f"remit.record.{id.user}.{id.module}.{id.record}.{part}"


def quota(name: str) -> str:
    return f"remit.ledger.{name}"


def api(user: str, verb: str) -> str:
    return f"remit.api.{user}.{verb}"


def synadia(verb: str, user: str, agent: str) -> str:
    """In Synadia's agent protocol, Remit is the kind of agent, the caller its owner, and Remit's agent its name."""
    return f"agents.{verb}.remit.{user}.{agent}"


def synadia_own(user: str, rest: str) -> str:
    """For a user's answers, and for their discovery from an account of their own."""
    return f"remit.agents.{user}.{rest}"


def live(user: str, mission: str, kind: str) -> str:
    return f"remit.live.{user}.{mission}.{kind}"


def runner(worker: str) -> str:
    return f"remit.worker.{worker}.changed"


@lru_cache(4096)
def shard_of(user: str, mission: str, shards: int) -> int:
    return int.from_bytes(hashlib.sha256(f"{user}.{mission}".encode()).digest()[:4]) % shards


def listener_stream(listener: str) -> str:
    return f"REMIT_LISTENER_{listener}"


def log_stream(shard: int) -> str:
    return f"REMIT_LOG_{shard}"


def log(shard: int, id: TaskId) -> str:
    return f"remit.log.{shard}.{id}"


def log_prefix(shard: int) -> str:
    return f"remit.log.{shard}"


def all_logs(shard: int) -> str:
    return f"remit.log.{shard}.>"


def metadata(user: str, mission: str, rest: str) -> str:
    return f"remit.annex.{user}.{mission}.{rest}"


def stored_file(user: str, mission: str, blob: str, size: str) -> str:
    return metadata(user, mission, f"stored.{blob}.{size}")


def snapshot(user: str, module: str, part: str) -> str:
    return f"remit.snapshot.{user}.{module}.{part}"


def upload(user: str, id: str, rest: str) -> str:
    return f"remit.upload.{user}.{id}.{rest}"


def schedule(user: str, id: str, rest: str) -> str:
    return f"remit.schedule.{user}.{id}.{rest}"


def alarm(user: str, schedule: str) -> str:
    return f"remit.alarm.{user}.{schedule}"


def trigger(user: str, name: str) -> str:
    return f"remit.trigger.{user}.{name}"


def notification(service: str) -> str:
    return f"remit.notification.{service}"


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


def definition_part(digest: str, number: int) -> str:
    return f"remit.directory.part.{digest}.{number}"


def oauth_server(name: str) -> str:
    return f"remit.directory.oauth.server.{name}"


def oauth_tokens(user: str, server: str) -> str:
    return f"remit.directory.oauth.tokens.{user}.{server}"


def module(name: str) -> str:
    return f"remit.directory.module.{name}"


def token(id: str) -> str:
    return f"remit.directory.token.{id}"


def membership(key: str) -> str:
    return f"remit.directory.member.{key}"


def provider_login(key: str) -> str:
    return f"remit.directory.login.{key}"


def inbox(user: str) -> str:
    return f"_INBOX_{user}"


# Taking subjects apart


def is_log(subject: str) -> bool:
    return subject.startswith("remit.log.")


def task_in(log_subject: str) -> TaskId | None:
    tokens = log_subject.split(".")
    return TaskId(*tokens[3:]) if len(tokens) == 6 else None


def agent_and_user_in(mission_subject: str) -> tuple[str, str]:
    """As the publisher wrote them, so neither is checked."""
    _, _, agent, _, user = mission_subject.split(".")
    return agent, user


def prompt_in(synadia_subject: str) -> tuple[str, str, str]:
    """The verb, the user and the agent, as the publisher wrote them."""
    _, verb, _, user, agent = synadia_subject.split(".")
    return verb, user, agent


def discovery_in(subject: str) -> tuple[str | None, str, list[str]]:
    """Of a request that looks for services: the user if it is their own subject, the question, and whom it names."""
    tokens = subject.split(".")
    return (None, tokens[1], tokens[2:]) if tokens[0] == "$SRV" else (tokens[2], tokens[4], tokens[5:])


def trigger_in(trigger_subject: str) -> tuple[str, str]:
    """The user and the trigger's name, as the publisher wrote them."""
    _, _, user, name = trigger_subject.split(".")
    return user, name


def alarm_in(alarm_subject: str) -> tuple[str, str]:
    """The user and the schedule's id."""
    _, _, user, id = alarm_subject.split(".")
    return user, id


def schedule_in(schedule_subject: str) -> tuple[str, str]:
    """The schedule's id, and the last token of the part's name."""
    tokens = schedule_subject.split(".")
    return tokens[3], tokens[-1]


def granted_in(granted_subject: str) -> tuple[str, str, str]:
    """The user, the grant's id and the kind of message."""
    _, _, _, user, grant, kind = granted_subject.split(".")
    return user, grant, kind


def grant_in(sync_subject: str) -> tuple[str, str]:
    """The user and the id of a stored grant, or of its ending."""
    tokens = sync_subject.split(".")
    return tokens[2], tokens[-2]


def sync_name_in(sync_subject: str) -> str:
    """The name that `SyncStore` knows the value by."""
    return sync_subject.split(".", 3)[3]


def size_in(subject: str) -> int:
    """The size of a stored file, or how many bytes of an upload come before a piece."""
    return int(subject.rpartition(".")[2])


def live_kind_in(live_subject: str) -> str:
    return live_subject.rpartition(".")[2]


def record_in(record_subject: str) -> RecordId:
    return RecordId(*record_subject.split(".")[2:5])


def record_part_in(record_subject: str) -> str:
    """Which part of a record the subject holds: "key", "edit" or "erased"."""
    return record_subject.split(".")[5]


def record_key_in(key_subject: str) -> tuple[str, str, str] | None:
    """The module, the record and the key's id. None for a key that is not a record's."""
    tokens = key_subject.split(".")
    return (tokens[3], tokens[4], tokens[6]) if tokens[1] == "record" else None


def mission_of_key(key_subject: str) -> TaskId:
    return TaskId(*key_subject.split(".")[3:5])


def schedule_of_key(key_subject: str) -> tuple[str, str]:
    """The schedule's id and serial."""
    *_, id, serial = key_subject.split(".")
    return id, serial


def owner_of_erased(subject: str) -> str | None:
    """The user whose mission, record or own key was erased, given the subject announced on KEY_CHANGED."""
    match subject.split("."):
        case ["remit", "key", "mission" | "user", user, *_] | ["remit", "record", user, *_]:
            return user
        case _:
            return None
