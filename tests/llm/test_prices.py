import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from msgspec import json
from msgspec.structs import force_setattr

from remit.actors.decisions.agent import assemble
from remit.config.loading import load_settings
from remit.events.price import Price
from remit.events.values import Usage
from remit.llm.build import build_model
from remit.llm.prices import listed_window, price_of
from remit.llm.settings import ModelSettings

TIMES = [datetime(*each, tzinfo=UTC) for each in [(2026, 1, 1, 3), (2026, 12, 31, 20), (2027, 1, 1, 12)]]


def model(provider, name, **more):
    settings = ModelSettings("openai", model=name, **more)
    force_setattr(settings, "provider", provider)  # Without the other settings that a cloud needs.
    return settings


@pytest.mark.parametrize(
    ("settings", "listed_under"),
    [
        (model("anthropic", "claude-sonnet-4-5"), "anthropic"),
        (model("openai", "gpt-5.6"), "openai"),
        (model("gemini", "gemini-flash-latest"), "google"),
        (model("openrouter", "openai/gpt-5.4-mini"), "openrouter"),
        (model("groq", "openai/gpt-oss-120b"), "groq"),
        (model("together", "openai/gpt-oss-120b"), "together"),
        (model("openai", "deepseek-chat", base_url="https://api.deepseek.com/v1"), "deepseek"),
        (model("azure", "gpt-5.4-mini", base_url="https://mine.openai.azure.com"), "azure"),
        (model("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"), "aws"),
        (model("vertex", "claude-sonnet-4-5@20250929"), "google"),
    ],
)
def test_a_stored_price_gives_the_tables_own_cost_at_every_size_and_time(settings, listed_under):
    price = json.decode(json.encode(price_of(settings)), type=Price)
    for when in TIMES:
        for tokens in (9000, 200_000, 200_001, 300_000):
            theirs = genai_prices.calc_price(
                genai_prices.Usage(
                    input_tokens=tokens, output_tokens=700, cache_read_tokens=3000, cache_write_tokens=5000
                ),
                settings.model,
                provider_id=listed_under,
                genai_request_timestamp=when,
            )
            usage, now = Usage(tokens, 700, 3000, cache_write_tokens=5000), int(when.timestamp()) * 10**6
            assert price.of(usage, now) == pytest.approx(float(theirs.total_price) * 10**6, abs=1)
            assert price.most_for(Usage(tokens, 700), now) >= price.of(usage, now)


@pytest.mark.parametrize(
    "settings",
    [
        model("openai", "gpt-5.6", base_url="http://127.0.0.1:8000/v1"),
        model("openai", "gpt-5.6", base_url="https://llm.example.com/v1"),
        model("openai", "gpt-5.6", base_url="https://api.openai.com.example.com/v1"),
        model("azure", "gpt-5.6", base_url="http://127.0.0.1:8000"),
        model("ollama", "gpt-oss-120b"),
        model("openai", "no-such-model"),
    ],
)
def test_a_local_or_unknown_server_gets_no_price_and_no_window(settings):
    assert (price_of(settings), listed_window(settings)) == (None, None)


def test_configured_prices_win_and_missing_cache_prices_keep_the_tables_proportion():
    own = {"input_price": 10, "output_price": 20}
    assert price_of(model("anthropic", "claude-sonnet-4-5", **own)) == Price(10, 20, 1, 12.5)
    assert price_of(model("anthropic", "unlisted", **own)) == Price(10, 20, 10)
    given = model("anthropic", "claude-sonnet-4-5", cached_price=0, cache_write_price=11, **own)
    assert price_of(given) == Price(10, 20, 0, 11)
    assert json.encode(Price(1.0, 2.0, 1.0)) == b'{"input":1.0,"output":2.0,"cached":1.0}'


@pytest.mark.parametrize(("line", "window"), [("", 200_000), ("context_window = 50_000", 50_000)])
def test_a_cost_limit_and_a_window_need_no_configuration(tmp_path, line, window):
    (file := tmp_path / "remit.toml").write_text(
        f'[limits]\ncost = 1\n[agents.a]\n[models.default]\nprovider = "anthropic"\nmodel = "claude-sonnet-4-5"\n{line}'
    )
    settings = load_settings(file)
    definition = assemble("a", settings, {}, (), build_model("default", settings.models)).definition
    assert (definition.context_window, [*definition.prices]) == (window, [*definition.models])


def test_reading_the_configuration_or_pricing_a_script_does_not_load_the_table(tmp_path):
    (tmp_path / "remit.toml").write_text(
        '[limits]\ncost = 1\n[agents.a]\n[models.default]\nprovider = "openai"\nmodel = "gpt-5.6"\n'
        '[models.script]\nprovider = "script"\nreplies = [{ text = "Hi." }]'
    )
    program = f"""import pathlib, sys, remit.cli.history.ls, remit.llm.prices, {load_settings.__module__} as config
print(remit.llm.prices.price_of(config.load_settings(pathlib.Path("remit.toml")).models["script"]))
print("genai_prices" in sys.modules)"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["None", "False"]
