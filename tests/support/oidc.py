"""A real OpenID provider on loopback: see oidc_provider.mjs."""

import asyncio
import contextlib
import functools
import json
import os
import re
import time
from pathlib import Path

from joserfc import jwt
from joserfc.jwk import RSAKey

from .node import node_modules
from .team import eventually

AUDIENCE = "https://remit.example.com"


@functools.cache
def key(name="own"):
    return RSAKey.generate_key(2048, {"kid": "k1"})


class Provider:
    def __init__(self, folder):
        self.folder, self.people = folder, {}

    def put(self, subject, person):
        """None removes the person."""
        self.people[subject] = person
        (self.folder / "new.json").write_text(json.dumps(self.people))
        (self.folder / "new.json").replace(self.folder / "people.json")

    def table(self, more=""):
        return (
            f'[oidc]\nissuer = "{self.issuer}"\nclient_id = "remit"\nclient_secret_env = "CLIENT_SECRET"\n'
            f'audience = "{AUDIENCE}"\ngroups = {{ Staff = "staff", Finance = ["finance"] }}\n{more}\n'
        )

    def token(self, signer=None, header=None, **claims):
        """An access token as the provider would not issue it. A claim that is None is left out."""
        now = int(time.time())
        usual = {"iss": self.issuer, "aud": AUDIENCE, "sub": "s-1", "iat": now, "exp": now + 60, "groups": ["Staff"]}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode({"alg": "RS256", "kid": "k1"} | (header or {}), claims, signer or key())


@contextlib.asynccontextmanager
async def openid_provider(folder, **env):
    node_modules()
    folder.mkdir()
    (folder / "key.json").write_text(json.dumps(key().as_dict(private=True)))
    provider, script, log = Provider(folder), Path(__file__).with_name("oidc_provider.mjs"), folder / "log"
    provider.put("robot", {"groups": ["Staff"]})
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            "node", script, cwd=folder, env=os.environ | env, stdout=output, stderr=output
        )
    try:
        await eventually(lambda: "ready " in log.read_text() or process.returncode is not None)
        assert process.returncode is None, log.read_text()
        provider.issuer, provider.process = re.search(r"ready (\S+)", log.read_text())[1], process
        yield provider
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
