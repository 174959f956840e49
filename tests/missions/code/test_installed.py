import os

import pytest


@pytest.mark.long
async def test_an_installed_agent_needs_no_key(team):
    (package := team.folder / "site-packages" / "shop").mkdir(parents=True)
    (package / "__init__.py").write_text("from shop.support import agent\n")
    (package / "support.py").write_text('from pydantic_ai import Agent\nagent = Agent("openai:unused")\n')
    team.configure({"support": 'code = "shop:agent"'})
    path = os.pathsep.join(filter(None, (str(package.parent), os.environ.get("PYTHONPATH"))))
    await team.worker(env={"PYTHONPATH": path, "OPENAI_API_KEY": ""})
    await team.here(worker=False)
    await team.submit("support")
    assert (await team.completed())["result"]["text"] == "Done."
