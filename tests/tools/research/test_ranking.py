import re
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from structlog.testing import capture_logs
from support.local_models import require_model
from support.web import Site

from remit.tools.research.local_models.catalog import MULTILINGUAL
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
    texts, changed, fresh = ["red boat", "red red car on a road", "blue car"], Index(), Index()
    for text in texts:
        changed.add(text)
    changed.scores("roads", "en")
    changed.remove(1, texts[1])
    for text in (texts[0], "", texts[2]):
        fresh.add(text)
    scores = [each.scores("red cars road", "en").tolist() for each in (changed, fresh, Index(changed.packed()))]
    assert scores[0] == scores[1] == scores[2] and scores[0][0] == scores[0][2] > scores[0][1] == 0


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        ("上海的大学", ["大海上的学生", "这所大学位于上海"]),
        ("京都の天気", ["東の都、京の気と天", "今日の京都は天気がいい"]),
        ("ธนาคารลดดอกเบี้ยเท่าไร", ["วันนี้ฝนตกหนักทั่วประเทศ", "ธนาคารกลางประกาศลดอัตราดอกเบี้ย"]),
        ("서울의 은행은", ["오늘 비가 온다", "서울에서 은행이 금리를 내렸다"]),
        (
            "İSTANBUL'DAKİ KİTAPLIKLAR NEREDE BULUNUYOR?",
            ["Bugün hava çok güzel.", "İstanbul kitaplığında kitaplarımız var."],
        ),
        ("مَدْرَسَة", ["الطقس جميل اليوم", "هذه مدرسة كبيرة"]),
    ],
)
async def test_words_are_matched_in_scripts_without_spaces_and_with_long_endings(tmp_path, query, texts):
    assert (await rank(Ranker(EmbeddingSettings(), tmp_path), texts, query))[0] == 1


async def test_the_local_models_find_meaning_within_and_across_languages(tmp_path):
    await require_model("vectors", MULTILINGUAL)
    ranker = Ranker(EmbeddingSettings("local"), tmp_path)
    news = [
        "Der Verein gewann am Samstag das Spiel, und die Fans feierten bis in die Nacht.",
        "Die Zentralbank hat ihren Leitsatz herabgesetzt, und Hypotheken wurden billiger.",
        "Heavy rain flooded several streets in the north of the town.",
    ]
    for question in (
        "Wie wirken sich Zinssenkungen auf den Immobilienmarkt aus?",
        "How do rate cuts affect the property market?",
        "降息对房地产市场有什么影响",
    ):
        assert (await rank(ranker, news, question))[0] == 1
    assert await rank(ranker, news, "recipe for vegan chocolate cake") == []
    assert set((await rank(ranker, ENGLISH, "cars"))[:2]) == {1, 2}
    assert await ranker.cluster(STORIES, "en") == [[0, 3], [1, 4], [2], [5], [6]]


async def test_a_folder_without_a_model_is_named_and_ranking_goes_on_by_words(tmp_path):
    with capture_logs() as logs:
        assert await rank(
            Ranker(EmbeddingSettings("local", folder="mine"), tmp_path), ENGLISH, "cars", language="en"
        ) == [2]
    assert logs[0]["cause"] == f"{tmp_path / 'mine'} has no tokenizer.json"


async def test_check_says_when_meaning_is_off(team):
    for table, said in (
        ("", "off, so"),
        ('provider = "local"', "on in all"),
        ('provider = "local"\nmodel = "m"', "off in others"),
    ):
        team.configure({"a": 'groups.research = "auto"'}, extra=f"[research.embeddings]\n{table}")
        assert re.search(f"meaning .*{said}", (await team.remit("check"))[1])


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
