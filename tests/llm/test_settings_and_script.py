import msgspec
import pytest

from remit.llm.build import build_model
from remit.llm.model import ModelError
from remit.llm.settings import ModelSettings


def settings(**table):
    return msgspec.convert({"provider": "openai", "model": "m", **table}, ModelSettings)


@pytest.mark.parametrize("url", [None, " https://api.openai.com/v1/ ", "https://api.openai.com/v1/chat/completions"])
def test_a_presets_key_is_for_its_own_address(url):
    assert settings(base_url=url).key_variable == "OPENAI_API_KEY"
    assert settings(base_url=url or "https://api.openai.com/v1", provider="groq").key_variable is None


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"model": " "}, "'model' is missing"),
        ({"base_url": "localhost:8000"}, "'base_url' must look like"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "no password"),
        ({"api_key_env": "sk-secret"}, "not the key itself"),
        ({"context_window": 100, "max_output_tokens": 100}, "must be below"),
        ({"provider": "anthropic", "temperature": 0}, "'temperature' is not taken"),
        ({"provider": "script"}, "needs at least one reply"),
    ],
)
def test_a_mistake_is_named(table, cause):
    with pytest.raises(msgspec.ValidationError, match=cause) as raised:
        settings(**table)
    assert "secret" not in str(raised.value)


def test_the_default_output_limit_leaves_room_in_the_window():
    assert [settings(context_window=size).max_output_tokens for size in (None, 4096, 10**6)] == [16_384, 1024, 16_384]


def test_an_unknown_fallback_is_named():
    with pytest.raises(ModelError, match="did you mean 'spare'"):
        build_model("main", {"main": settings(fallbacks=["spar"]), "spare": settings()})


async def test_a_script_answers_by_step(connect):
    calls = [{"tool": "f", "arguments": {"a": 1}}, {"tool": "f", "arguments": "{oops"}]
    client = connect(None, provider="script", replies=[{"calls": calls}, {"text": "Done."}])
    second = await client.ask(step=2)
    assert (second.finish, client.pieces, second.usage.estimated) == ("stop", ["Done."], True)
    first = await client.ask(step=1)
    assert [(call.id, call.arguments) for call in first.reply.calls] == [("call_1_1", '{"a":1}'), ("call_1_2", "{oops")]
    with pytest.raises(ModelError, match="no reply for step 3"):
        await client.ask(step=3)
