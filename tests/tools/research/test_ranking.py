from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from structlog.testing import capture_logs
from support.web import Site

from remit.tools.research.ranking.index import Index
from remit.tools.research.ranking.ranker import Ranker
from remit.tools.research.results import SearchQuery
from remit.tools.research.settings import EmbeddingSettings

ENGLISH = ["The soup is too salty.", "Automobiles are getting dearer.", "He repaired the car.", ""]
GERMAN = ["Die Suppe ist versalzen.", "Die Häuser am Fluss wurden überschwemmt."]
STORIES = [
    "Earthquake of magnitude 6.1 strikes the coast of Japan, officials say",
    "Automobiles are recalled by Orlen over faulty brakes",
    "Earthquake of magnitude 7.4 strikes the coast of Chile, officials say",
    "Officials say an earthquake of magnitude 6.1 struck the coast of Japan",
    "Orlen calls back cars because their brakes can fail",
    "",
    "",
]


async def rank(ranker, texts, *words, **more):
    return await ranker.rank([SearchQuery(each, **more) for each in words], texts, [None] * len(texts))


async def test_words_are_stemmed_in_their_language_and_news_are_fresh(tmp_path):
    ranker = Ranker(EmbeddingSettings(), tmp_path)
    assert await rank(ranker, ENGLISH, "repairing cars") == [2]
    assert await rank(ranker, ENGLISH, "cars", "automobile") == [2, 1]
    assert await rank(ranker, GERMAN, "Haus") == await rank(ranker, GERMAN, "HAUS", language=" DE-at") == [1]
    assert await rank(ranker, ENGLISH, "the ?") == await rank(ranker, [], "car") == []
    assert await rank(ranker, ["東京の天気", "\ud800"], "天気", language="nonsense") == [0]
    dates = [datetime.now(UTC) - timedelta(days=400), None, datetime.now(UTC).replace(tzinfo=None)]
    assert await ranker.rank([SearchQuery("flood", "news")], ["A flood."] * 3, dates) == [2, 1, 0]
    assert await ranker.rank([SearchQuery("flood")], ["A flood."] * 3, dates) == [0, 1, 2]
    assert await ranker.cluster(STORIES, "") == [[0, 3], [1], [2], [4], [5], [6]]


def test_a_removed_text_leaves_no_trace_in_the_scores():
    texts, changed, fresh = ["red boat", "red red car on a road", "blue car"], Index("en"), Index("en")
    for text in texts:
        changed.add(text)
    changed.remove(1, texts[1])
    for text in (texts[0], "", texts[2]):
        fresh.add(text)
    assert changed.scores("red car road").tolist() == fresh.scores("red car road").tolist() == [1, 0, 1]


@pytest.mark.parametrize(("provider", "path"), [("openai", "/embeddings"), ("ollama", "/api/embed")])
async def test_a_model_server_adds_meaning_only_in_its_languages(tmp_path, monkeypatch, provider, path):
    async def embed(request):
        assert request.headers["Authorization"] == "Bearer secret"
        texts = [text.lower() for text in (await request.json())["input"]]
        rows = [[3, 0] if "car" in text or "automobile" in text else [0, 2] for text in texts]
        data = [{"index": n, "embedding": row} for n, row in enumerate(rows)][::-1]
        return web.json_response({"data": data} if provider == "openai" else {"embeddings": rows})

    monkeypatch.setenv("EMBED_KEY", "secret")
    async with Site({path: embed}) as site:
        ranker = Ranker(EmbeddingSettings(provider, "m", base_url=site.url, api_key_env="EMBED_KEY"), tmp_path)
        assert await rank(ranker, GERMAN, "Haus") == [1] and not site.requests
        assert await rank(ranker, ENGLISH, "cars") == await rank(ranker, ENGLISH, "cars") == [2, 1]
        assert len(site.requests) == 1
        assert await ranker.cluster(STORIES, "en") == [[0, 3], [1, 4], [2], [5], [6]]


@pytest.mark.parametrize("reply", [None, b"<html>", b'{"embeddings": [[1]]}'])
async def test_without_its_model_it_ranks_by_words_and_warns_once(tmp_path, reply):
    async with Site({"/api/embed": (reply, "application/json")} if reply else {}) as site:
        ranker = Ranker(EmbeddingSettings("ollama", "m", base_url=site.url), tmp_path)
        with capture_logs() as logs:
            assert await rank(ranker, ENGLISH, "cars") == await rank(ranker, ENGLISH, "repair") == [2]
        assert [each["log_level"] for each in logs] == ["warning"] and len(site.requests) == 1
