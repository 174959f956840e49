"""Opening a deployment: its key is checked, and its streams are made if they are missing."""

import asyncio
import os
from dataclasses import dataclass, replace

from msgspec import json
from nats import errors

from ..base.errors import RemitError
from ..base.json import Json
from ..events.crypto.sealing import Key, Sealed
from ..events.crypto.signing import Roots, Writer, verifies
from ..events.values import Value
from . import subjects
from .connection.client_patches import Connection
from .connection.server_fitness import require_fit, version_of
from .home import KEY_FILE, NEXT_KEY_FILE, Home
from .jetstream import batches
from .jetstream.public_streams import keep_duplicates
from .jetstream.streams import NO_STREAM, Streams
from .keys.keyring import Keyring
from .stores.blobs import Blobs
from .stores.command_keys import CommandKeyStore
from .stores.directory import Directory
from .stores.erasures import ErasureMarks
from .stores.journal import Journal
from .stores.mission_metadata import MissionMetadata
from .stores.quotas import QuotaStore
from .stores.records import Records
from .stores.restore_marker import require_no_restore
from .stores.storage import RESERVED_SECONDS
from .stores.tokens import Tokens
from .stores.view_snapshots import ViewSnapshots

FORMAT = 1
MOST_SHARDS = 8
NOTICE_SECONDS = 3 * 86_400
FORMER_ROOT = "former wrapping root"
_NAME_IN_USE = 10058
_SECOND = 10**9
_DAY = 86_400 * _SECOND


class DeploymentManifest(Value):
    """A deployment's stored settings, fixed at its first start, and its roots, which only a rotation changes."""

    v: int
    shards: int
    replicas: int
    roots: tuple[bytes, ...]
    """The public signing roots, oldest first."""
    signature: bytes
    """By the last root, over all of them."""
    former: tuple[Sealed, ...] = ()
    """The earlier wrapping roots, under the current one."""


@dataclass(frozen=True)
class Deployment:
    """One process's access to everything stored."""

    streams: Streams
    manifest: DeploymentManifest
    keys: Keyring
    blobs: Blobs
    journal: Journal
    directory: Directory
    quotas: QuotaStore
    writer: Writer

    @property
    def metadata(self) -> MissionMetadata:
        return MissionMetadata(self.streams, self.keys)

    @property
    def records(self) -> Records:
        return Records(self.streams, self.keys, self.writer)

    def snapshots(self, user: str, module: str, shape: str) -> ViewSnapshots:
        return ViewSnapshots(self.streams, self.keys, user, module, shape)

    @property
    def erasures(self) -> ErasureMarks:
        return ErasureMarks(self.streams, self.keys, self.journal, self.writer)

    @property
    def command_keys(self) -> CommandKeyStore:
        return CommandKeyStore(self.streams, self.keys)

    @property
    def tokens(self) -> Tokens:
        """A new store each time, with an empty cache. Keep it to check many requests."""
        return Tokens(self.directory)

    @property
    def id(self) -> str:
        """A public id, which stays the same after a rotation or a restore."""
        return self.manifest.roots[0].hex()[:16]

    def as_writer(self, keys: Keyring, writer: Writer) -> "Deployment":
        """This deployment as seen with other keys, and signed for by another writer.

        It gets its own `Streams`, because views of records are shared by all who have the same one.
        """
        streams = Streams(self.streams.connection, self.streams.batchers)
        blobs = Blobs(streams, keys)
        journal = Journal(streams, keys, blobs, writer, self.manifest.shards)
        return replace(self, streams=streams, keys=keys, blobs=blobs, journal=journal, writer=writer)


async def open_deployment(
    connection: Connection, home: Home, *, restoring: bool = False, secret: str | None = None
) -> Deployment:
    """Checks the server and the deployment key, creates missing streams, and returns the stores.

    `secret` stands in for the home's deployment key.
    """
    streams = Streams(connection)
    await require_jetstream(connection)
    await connection.open_fast_requests()
    if not restoring:
        await require_no_restore(streams)
    manifest = await read_manifest(streams)
    secret = secret or home.deployment_key(create=manifest is None)
    if secret is None:
        raise RemitError(
            "no_key",
            f"this broker holds a Remit journal, but there is no deployment key: "
            f"set REMIT_KEY, or copy deployment.key into {home.path}",
        )
    roots = Roots(secret)
    manifest = manifest or await _create_manifest(streams, roots)
    check_key(manifest, roots, home)
    await require_fit(connection, manifest.replicas)
    configs = await _ensure_all(streams, manifest.shards, manifest.replicas)
    # A server that was downgraded may still allow batches, which are then slower than single appends.
    for shard in range(manifest.shards if version_of(connection) >= batches.SINCE else 0):
        if (config := configs[subjects.log_stream(shard)]).get("allow_atomic"):
            streams.batchers[subjects.log_prefix(shard)] = batches.Batcher(connection, config["num_replicas"])
    writer = Writer(roots, home.device_id())
    keys = Keyring(streams, roots, manifest.roots, former_roots(manifest, roots))
    await keys.listen()
    await keys.certify(writer)
    blobs = Blobs(streams, keys)
    journal = Journal(streams, keys, blobs, writer, manifest.shards)
    directory = Directory(streams, await keys.for_directory())
    return Deployment(streams, manifest, keys, blobs, journal, directory, QuotaStore(streams, writer.id), writer)


async def create_streams(streams: Streams, shards: int) -> int:
    """Creates the streams for a restore, which brings its own manifest. Returns the number of replicas."""
    replicas = wanted_replicas(streams.connection)
    await require_fit(streams.connection, replicas)
    await _ensure_all(streams, shards, replicas)
    return replicas


def stream_configs(shards: int) -> list[Json]:
    queue = {"retention": "workqueue", "duplicate_window": 30 * _SECOND}
    # Users write to these. JetStream would send its acknowledgement to any reply subject they name, and
    # would let one user's message id suppress another's within the duplicate window.
    public = queue | {"no_ack": True, "duplicate_window": _SECOND // 10}
    fading = {"max_age": NOTICE_SECONDS * _SECOND}
    objects = [f"$O.{subjects.BLOBS}.C.>", f"$O.{subjects.BLOBS}.M.>"]
    return [
        _KEYS,
        {"name": subjects.MISSIONS, "subjects": [subjects.mission("*", "*")]} | public,
        {"name": subjects.TRIGGERS, "subjects": [subjects.trigger("*", "*")]} | public,
        {"name": subjects.ALARMS, "subjects": [subjects.alarm("*", "*")]} | queue,
        {"name": subjects.WORK, "subjects": [subjects.work("*")]} | queue,
        {"name": subjects.CONTROL, "subjects": [subjects.control("*")]} | queue,
        {"name": subjects.TIMERS, "subjects": [subjects.timer("*")]} | queue,
        {"name": subjects.GRANTED, "subjects": [subjects.all_granted("*")]} | queue,
        {"name": subjects.USER_QUEUES, "subjects": [subjects.user_queue("*")]} | queue,
        {"name": subjects.PUSHES, "subjects": [subjects.PUSH]} | queue,
        # Kept only while a consumer exists, and not for ever if that is no longer read.
        {"name": subjects.NOTICES, "subjects": [subjects.NOTICE], "retention": "interest"} | fading,
        {"name": subjects.NOTIFICATIONS, "subjects": [subjects.notification("*")], "retention": "workqueue"} | fading,
        {"name": subjects.CONVERSATIONS, "subjects": ["remit.conversation.>"]},
        {"name": subjects.RECORDS, "subjects": [subjects.ALL_RECORDS]},
        {"name": subjects.SNAPSHOTS, "subjects": [subjects.snapshot("*", "*", "*")]},
        {"name": subjects.SYNC, "subjects": [subjects.sync("*", ">")], "max_msgs_per_subject": 1},
        {"name": subjects.QUOTAS, "subjects": [subjects.quota(">")], "max_msgs_per_subject": 1},
        {"name": subjects.DIRECTORY, "subjects": ["remit.directory.>"], "max_msgs_per_subject": 1},
        {"name": subjects.SCHEDULES, "subjects": [subjects.schedule("*", "*", ">")], "max_msgs_per_subject": 1},
        {"name": subjects.METADATA, "subjects": [subjects.metadata("*", "*", ">")], "max_msgs_per_subject": 1},
        {"name": subjects.FEEDS, "subjects": [subjects.feed("*")], "max_msgs_per_subject": 1, "max_age": 30 * _DAY},
        {"name": subjects.UPLOADS, "subjects": [subjects.upload("*", "*", ">")], "max_age": RESERVED_SECONDS * _SECOND},
        {"name": f"OBJ_{subjects.BLOBS}", "subjects": objects, "allow_rollup_hdrs": True},
        *({"name": subjects.log_stream(n), "subjects": [subjects.all_logs(n)]} for n in range(shards)),
    ]


_KEYS: Json = {"name": subjects.KEYS, "subjects": ["remit.key.>"]}


async def require_jetstream(connection: Connection) -> None:
    try:
        reply = await connection.request("$JS.API.INFO", b"", timeout=5)
    except errors.NoRespondersError:
        reply = None
    except errors.TimeoutError:
        raise RemitError(
            "broker", "JetStream does not answer: its cluster has no leader, or these credentials may not use it"
        ) from None
    if reply is None or json.decode(reply.data).get("error", {}).get("err_code") in (10039, 10076):
        raise RemitError("broker", "this NATS server or account has no JetStream: start the server with -js")


async def read_manifest(streams: Streams) -> DeploymentManifest | None:
    if (await streams.manage(f"STREAM.INFO.{subjects.KEYS}", tolerate=(NO_STREAM,))).error:
        return None
    stored = await streams.last(subjects.KEYS, subjects.DEPLOYMENT)
    return decode_manifest(stored.data) if stored else None


async def _create_manifest(streams: Streams, roots: Roots) -> DeploymentManifest:
    shards, replicas = _wanted_shards(streams.connection), wanted_replicas(streams.connection)
    await require_fit(streams.connection, replicas)
    await _ensure(streams, _KEYS, replicas)
    public = (roots.signing.public_key,)
    manifest = DeploymentManifest(FORMAT, shards, replicas, public, roots.signing.sign(roots_claim(public)))
    return decode_manifest(await streams.store_once(subjects.KEYS, subjects.DEPLOYMENT, json.encode(manifest)))


def decode_manifest(data: bytes) -> DeploymentManifest:
    if (found := json.decode(data)["v"]) != FORMAT:
        raise RemitError("newer_format", f"this journal has format {found}, which needs a newer Remit")
    return json.decode(data, type=DeploymentManifest)


def roots_claim(roots: tuple[bytes, ...]) -> bytes:
    return b"remit roots 1\n" + b"".join(roots)


def check_key(manifest: DeploymentManifest, roots: Roots, home: Home) -> None:
    if verifies(roots.signing.public_key, manifest.signature, roots_claim(manifest.roots)):
        return
    source = "REMIT_KEY" if os.environ.get("REMIT_KEY") else home.path / KEY_FILE
    if roots.signing.public_key not in manifest.roots:
        cause = "is not the key of this broker's journal"
    elif home.read(NEXT_KEY_FILE):
        cause = "is being rotated; if `remit rotate-key` was interrupted, run it again"
    else:
        cause = "was replaced by `remit rotate-key`; use the new one"
    raise RemitError("wrong_key", f"wrong deployment key: {source} {cause}")


def former_roots(manifest: DeploymentManifest, roots: Roots) -> list[Key]:
    return [roots.wrapping.unwrap(sealed, FORMER_ROOT) for sealed in manifest.former]


def wanted_replicas(connection: Connection) -> int:
    clustered = bool(connection.server_info.get("cluster"))
    wanted = os.environ.get("REMIT_REPLICAS", "").strip() or ("3" if clustered else "1")
    if wanted not in ("1", "3", "5"):
        raise RemitError("config", f"REMIT_REPLICAS is {wanted!r}; it must be 1, 3 or 5")
    return int(wanted)


def _wanted_shards(connection: Connection) -> int:
    """One journal stream makes the largest batches. Without batches, several streams sync side by side."""
    default = 1 if version_of(connection) >= batches.SINCE else MOST_SHARDS
    wanted = os.environ.get("REMIT_JOURNAL_STREAMS", "").strip() or str(default)
    if wanted not in map(str, range(1, MOST_SHARDS + 1)):
        raise RemitError("config", f"REMIT_JOURNAL_STREAMS is {wanted!r}; it must be from 1 to {MOST_SHARDS}")
    return int(wanted)


async def _ensure_all(streams: Streams, shards: int, replicas: int) -> dict[str, Json]:
    """Creates the streams that are missing. Returns each stream's settings, by its name."""
    configs = {config["name"]: config for config in stream_configs(shards)}
    # Spread over several streams, batches are too small to pay.
    if shards == 1 and version_of(streams.connection) >= batches.SINCE:
        configs[subjects.log_stream(0)]["allow_atomic"] = True
    found = await asyncio.gather(*(_ensure(streams, config, replicas) for config in configs.values()))
    await asyncio.gather(*(keep_duplicates(streams, name) for name in (subjects.MISSIONS, subjects.TRIGGERS)))
    return dict(zip(configs, found, strict=True))


async def _ensure(streams: Streams, config: Json, replicas: int) -> Json:
    # A stream that exists is left as it is, so an operator's limits and placement stay.
    name = config["name"]
    if (answer := await streams.manage(f"STREAM.INFO.{name}", tolerate=(NO_STREAM,))).error:
        config = config | {"storage": "file", "discard": "new", "num_replicas": replicas}
        answer = await streams.manage(f"STREAM.CREATE.{name}", config, tolerate=(_NAME_IN_USE,))
    return answer.config
