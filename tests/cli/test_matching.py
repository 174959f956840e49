"""A command's configuration against that of the workers that are up."""

import shutil

from remit.config.origin import origin_of

OLDER, OTHER = "has an older version of remit.toml", "from another configuration than"


async def test_another_projects_worker_never_answers_and_an_older_one_is_named(team):
    team.configure({"assistant": "", "only_here": ""})
    await team.here()
    team.configure({"assistant": 'description = "Of project B"'}, name="b.toml")
    for words in (("run", "assistant", "hi"), ("chat", "assistant"), ("run", "only_here", "hi")):
        status, output, errors = await team.remit("--config", "b.toml", *words)
        assert (status, output) == (1, "") and f"{OTHER} b.toml" in errors
    assert "missing.toml does not exist" in (await team.remit("--config", "missing.toml", "run", "assistant", "hi"))[2]
    status, _, errors = await team.remit("--config", "b.toml", "ls")
    assert status == 0 and OTHER in errors
    assert team.model.requests == []

    shutil.copy(team.config, team.folder / "copy.toml")
    status, _, errors = await team.remit("--config", "copy.toml", "run", "assistant", "hi")
    assert status == 0 and "Note" not in errors
    team.configure({"assistant": 'description = "Edited"'})
    status, _, errors = await team.remit("run", "assistant", "hi")
    assert status == 0 and OLDER in errors


def test_a_version_follows_settings_and_code_but_not_layout_or_users(tmp_path):
    file, code = tmp_path / "remit.toml", tmp_path / "tools.py"

    def version(text, source="A = 1"):
        file.write_text(text, "utf-8")
        code.write_text(source)
        return origin_of(file).version

    first = version(text := 'tools = ["tools.py"]\n[agents.a]\nmodel = "x"\n')
    assert version(f"\ufeff# A comment\n{text.replace(' = ', '=')}[users.ann]") == first
    assert len({first, version(text, "A = 2"), version(text.replace('"x"', '"y"')), ""}) == 4
    assert {version(broken) for broken in ("[", "tools = 1", "agents = 'a'", "agents.a = 1", "tools = ['no.py']")} == {
        ""
    }
