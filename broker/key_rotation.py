"""Replacing the deployment key.

One conditional write of the deployment's manifest is the switch. The manifest holds the old wrapping root under the new
one, so the new key opens everything from then on, however far the rest has come.
"""

import os

from msgspec import json
from msgspec.structs import replace

from ..base.errors import RemitError
from ..base.json import Json
from ..events.crypto.signing import Roots
from . import subjects
from .connection.client_patches import Connection
from .deployment import (
    FORMER_ROOT,
    check_key,
    decode_manifest,
    former_roots,
    open_deployment,
    read_manifest,
    require_jetstream,
    roots_claim,
)
from .home import KEY_FILE, NEXT_KEY_FILE, Home, checked_key, key_in_variable, new_secret
from .jetstream.streams import Streams
from .stores.restore_marker import require_no_restore


async def rotate_key(connection: Connection, home: Home) -> Json:
    """Begins a rotation, or finishes an interrupted one. Returns `root`, `keys`, `key_file` and `old_key_file`."""
    streams, in_file = Streams(connection), key_in_variable("REMIT_KEY") is None
    await require_jetstream(connection)
    await connection.open_fast_requests()
    await require_no_restore(streams)
    if (manifest := await read_manifest(streams)) is None:
        raise RemitError("not_found", "this broker holds no Remit journal, so there is no key to rotate")
    if (old := home.deployment_key(create=False)) is None:
        raise RemitError("no_key", f"there is no deployment key: set REMIT_KEY, or copy {KEY_FILE} into {home.path}")
    given, begun = key_in_variable("REMIT_NEW_KEY"), home.read(NEXT_KEY_FILE) if in_file else None
    if not (given or in_file):
        raise RemitError("no_key", "the key is in REMIT_KEY, so put the one that replaces it in REMIT_NEW_KEY")
    if given and begun and given != begun:
        raise RemitError("conflict", "a rotation to another key was interrupted: finish it without REMIT_NEW_KEY")
    new = checked_key(begun, home.path / NEXT_KEY_FILE) or given or new_secret()
    if (root := Roots(new).signing.public_key) in manifest.roots[:-1]:
        raise RemitError("bad_key", "the new key was this deployment's key before; choose another")
    if root != manifest.roots[-1]:
        check_key(manifest, Roots(old), home)
    if in_file:
        new = home.keep(NEXT_KEY_FILE, lambda: new)  # On disk before anything depends on it.
    await _switch(streams, Roots(old), Roots(new), home)
    deployment = await open_deployment(connection, home, secret=new)
    keys = await deployment.keys.rewrap()
    files: Json = {"key_file": None, "old_key_file": None}
    if in_file:
        if old != new:
            # This may be its only copy, and earlier backups open with nothing else.
            home.write(kept := f"{KEY_FILE}.{Roots(old).wrapping.id}", old + "\n")
            files["old_key_file"] = os.fspath(home.path / kept)
        home.write(KEY_FILE, new + "\n")
        home.remove(NEXT_KEY_FILE)
        files["key_file"] = os.fspath(home.path / KEY_FILE)
    return {"root": deployment.manifest.roots[-1].hex(), "keys": keys} | files


async def _switch(streams: Streams, old: Roots, new: Roots, home: Home) -> None:
    while stored := await streams.last(subjects.KEYS, subjects.DEPLOYMENT):
        manifest = decode_manifest(stored.data)
        if manifest.roots[-1] == new.signing.public_key:
            await streams.announce(subjects.KEY_CHANGED, subjects.DEPLOYMENT.encode())
            await streams.delete_before(subjects.KEYS, subjects.DEPLOYMENT, stored.seq, erase=True)
            return
        check_key(manifest, old, home)
        public = (*manifest.roots, new.signing.public_key)
        former = tuple(new.wrapping.wrap(key, FORMER_ROOT) for key in (*former_roots(manifest, old), old.wrapping))
        manifest = replace(manifest, roots=public, signature=new.signing.sign(roots_claim(public)), former=former)
        await streams.store_after(subjects.DEPLOYMENT, json.encode(manifest), stored.seq)
