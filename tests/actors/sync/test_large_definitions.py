from support.devices import Fleet
from support.model_server import say

from remit.actors.composition import build_worker
from remit.broker.home import Home
from remit.config.loading import load_settings
from remit.gateway.serve import serving


async def test_a_definition_larger_than_a_message_reaches_the_other_device(team):
    async with Fleet(team) as fleet:
        one, two = await fleet.add(), await fleet.add()
        tools = "".join(f'@tool\ndef t{n}() -> str:\n    "{"word " * 2000}"\n' for n in range(130))
        settings = load_settings(one.configure({"a": 'default_policy = "auto"'}, tools))
        await fleet.enter_async_context(build_worker(one.runtime, settings, ()))
        await fleet.enter_async_context(serving(one.runtime, Home(one.folder / "home"), ("127.0.0.1", 0), settings))
        one.scripts["a"] = [say("Done.")]
        await one.submit("a")
        await one.completed()
        for each in (one, two):
            await each.device.sync()
        version = (await one.deployment.directory.card("a")).version
        definition = await two.deployment.directory.definition(version)
        assert definition == await one.deployment.directory.definition(version) and len(repr(definition)) > 1 << 20
