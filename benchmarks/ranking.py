"""nDCG@10 of the ranker with the local model, on the collections in the folder REMIT_DATA. Languages are not given."""

import asyncio
import json
import math
import os
import statistics
import sys
from pathlib import Path

from remit.tools.research.ranking.ranker import Ranker
from remit.tools.research.results import SearchQuery
from remit.tools.research.settings import EmbeddingSettings

TARGETS = {
    ("cranfield", "cranfield"): 0.45,
    ("xquad-de", "xquad-de"): 0.96,
    ("xquad-en", "xquad-en"): 0.975,
    ("xquad-en", "xquad-de"): 0.88,
}
"""By the collection of the questions and that of the texts. They are for the half that was not tuned on."""


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def gain(grades):
    return sum(grade / math.log2(place + 2) for place, grade in enumerate(grades[:10]))


async def measure(ranker, folder, corpus):
    documents, grades, results = lines(corpus / "corpus.jsonl"), {}, []
    for line in (folder / "qrels.tsv").read_text().splitlines()[1:]:
        query, document, grade = line.split("\t")
        grades.setdefault(query, {})[document] = int(grade)
    texts = [f"{each['title']}\n{each['text']}" for each in documents]
    for query in lines(folder / "queries.jsonl"):
        order, judged = (
            await ranker.rank([SearchQuery(query["text"])], texts, [None] * len(texts)),
            grades[query["_id"]],
        )
        found = [judged.get(documents[n]["_id"], 0) for n in order[:10]]
        results.append(gain(found) / gain(sorted(judged.values(), reverse=True)))
    return results


async def main(data, provider="local"):
    ranker, is_met = Ranker(EmbeddingSettings(provider=provider), Path()), True
    for (asked, corpus), target in TARGETS.items():
        name, results = f"{asked} over {corpus}", await measure(ranker, Path(data) / asked, Path(data) / corpus)
        tuned, other, whole = (statistics.mean(each) for each in (results[::2], results[1::2], results))
        print(f"{name}: {other:.3f} (target {target}); tuning half {tuned:.3f}, all {whole:.3f}", flush=True)
        is_met &= other >= target
    return is_met


if __name__ == "__main__":
    if not (data := os.environ.get("REMIT_DATA")):
        sys.exit("skipped: REMIT_DATA must name a folder that holds cranfield, xquad-de and xquad-en")
    sys.exit(not asyncio.run(main(data, *sys.argv[1:])))
