import contextlib
import json
import random

import pytest
from support.journals import Script, deployed
from support.mutation import ROUNDS, mutated

from remit.base.errors import DamagedError
from remit.broker.home import Home
from remit.projections.audit.verify import verify
from remit.projections.views import Views


async def test_any_change_to_a_commit_is_damage_at_its_position_and_stops_no_other_mission(nats_server, tmp_path):
    chance, home, expected, harmless = random.Random(1), Home(tmp_path), {}, set()
    async with deployed(nats_server, home) as deployment:
        await Script(deployment, "sound").complete()
        for number in range(ROUNDS):
            script, position = await Script(deployment, f"m{number}").complete(), chance.randint(1, 5)
            original = await script.stored(position)
            if (changed := mutated(json.loads(original), chance)).strip() == original:
                continue
            await script.replace(position, changed)
            with pytest.raises(DamagedError, match=f"at position {position}:"):
                await deployment.journal.read(script.id, await script.key(), thorough=True)
            expected[script.id.mission] = position
            # Loading checks only the last signature, which covers the envelopes before it but not their signatures.
            with contextlib.suppress(DamagedError):
                entries = await deployment.journal.read(script.id, await script.key())
                assert [entry.head.hash for entry in entries] == [head.hash for head in script.heads[1:]], changed
                harmless.add(script.id.mission)

        assert len(expected) > ROUNDS * 0.9
        assert {each["mission"]: each["position"] for each in (await verify(deployment, None))["damaged"]} == expected
        async with Views(deployment, home) as views:
            assert (await views.mission("me", "sound"))["state"] == "completed"
            for mission in expected.keys() - harmless:
                assert (await views.mission("me", mission))["error"]["code"] == "damaged"
