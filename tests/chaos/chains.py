"""The checker's own reading of the stored format. Like the checker, it imports nothing of Remit."""

import base64
import collections
import hashlib
import json

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_OPENING = '{"commit":'


def public_root(deployment_key):
    seed = HKDF(SHA256(), 32, salt=None, info=b"remit signing root 1").derive(deployment_key.encode())
    return Ed25519PrivateKey.from_private_bytes(seed).public_key()


def read_chains(messages, root):
    """Findings, and each mission's events in stored order, each with its `task` and `writer`."""
    writers = _certified(messages, root)
    findings, missions, heads = [], collections.defaultdict(list), {}
    for message in messages:
        if not (subject := message["subject"]).startswith("remit.log."):
            continue
        commit, end = json.JSONDecoder().raw_decode(message["data"], len(_OPENING))
        signed = message["data"][len(_OPENING) : end].encode()
        position, previous = heads.get(subject, (0, ""))
        where = f"chain: {commit['mission']} {commit['task']} at position {position + 1}"
        if subject.split(".")[3:] != [commit["user"], commit["mission"], commit["task"]]:
            findings.append(f"{where} is stored under {subject}")
        if (commit["position"], commit["previous"]) != (position + 1, previous):
            findings.append(f"{where} does not follow the commit before")
        if not _signed(writers.get(commit["writer"]), json.loads(message["data"])["signature"], signed):
            findings.append(f"{where} is not signed by a certified writer")
        heads[subject] = (commit["position"], hashlib.sha256(signed).hexdigest())
        for event in commit["events"]:
            origin = {"type": event["type"].partition("/")[0], "task": commit["task"], "writer": commit["writer"]}
            missions[commit["mission"]].append(event | origin)
    return findings, missions


def _certified(messages, root):
    writers = {}
    for each in (json.loads(m["data"]) for m in messages if m["subject"].startswith("remit.key.writer.")):
        key = base64.b64decode(each["public_key"])
        claim = f"remit certificate 1\n{each['writer']}\n{each['device']}\n{key.hex()}\n{each['issuer']}"
        if _signed(root, each["signature"], claim.encode()):
            writers[each["writer"]] = Ed25519PublicKey.from_public_bytes(key)
    return writers


def _signed(key, signature, data):
    try:
        return key is not None and key.verify(base64.b64decode(signature), data) is None
    except InvalidSignature:
        return False
