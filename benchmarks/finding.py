"""How long the first page and a search of missions take with 100,000 stored, against 1,000.

Each deployment has 1,000 sealed and signed missions. In the large one, the views and the word index get 99 older
copies of each, which point to the original's commits. The requests go to a real `serve`, in turns.
"""

import argparse
import itertools
import random
import statistics
import time

import uvloop
from msgspec import json
from msgspec.structs import replace
from stack import stack
from support.journals import Script, deployed
from support.team import KEY

from remit.broker.home import Home
from remit.projections import word_index
from remit.projections.projector import decode_summaries
from remit.projections.queries import MissionFilter
from remit.projections.store import FILE, ViewStore, identity_of
from remit.projections.views import Views
from remit.projections.word_terms import hashed, pieces_of, terms_of

REAL = 1000
VOCABULARY = [f"w{n}" for n in range(20_000)]
ZIPF = list(itertools.accumulate(1 / (n + 1) for n in range(len(VOCABULARY))))
REQUESTS = {
    "the first page": {},
    "a word in every mission": {"query": "invoice"},
    "a word in one mission": {"query": "order7"},
    "both of these": {"query": "invoice order7"},
    "a word in none": {"query": "walrus"},
    "two frequent words": {"query": "w3 w5"},
    "Chinese, in every mission": {"query": "逾期发票"},
    "a common word and a rare agent": {"query": "invoice", "agent": "rare"},
    "two words, each in half, never together": {"query": "half0 half1"},
}


def copy_rows(store, texts, key, count):
    """Each copy has the original's words, but for an order number of its own."""
    with store.transaction(write=True):
        originals = decode_summaries(store.json_array("SELECT summary AS item FROM missions"))
        terms = {id: hashed(terms_of(pieces_of(text)), key) for id, text in texts.items()}
        oldest = min(each.created for each in originals)
        copies = {
            f"c{n}": (replace(each, id=f"c{n}", agent="usual", created=oldest - (count - n) * 10**6), each.id)
            for n, each in zip(range(REAL, count), itertools.cycle(originals))
        }
        missions = [each for each, _ in copies.values()]
        rows = [(m.user, m.id, m.created, m.agent, m.state, True, m.id, json.encode(m)) for m in missions]
        store.put("missions", rows)
        word_index.note_changes(store, missions, {(m.user, m.id): "" for m in missions})
        due = reversed(word_index.due_missions(store, "me", count))
        word_index.write(store, ((m, terms[copies[m.id][1]] + hashed([f"order{m.id}"], key)) for m in due))
        return store.rows("SELECT (SELECT count(*) FROM missions), (SELECT count(*) FROM words)")[0]


async def fill(team, count):
    team.configure({"usual": "", "rare": ""})
    home, chance, texts = Home(team.folder / "stored"), random.Random(1), {}
    home.write("deployment.key", KEY)
    async with deployed(team.server, home) as deployment:
        for n in range(REAL):
            objective = f"invoice 逾期发票 half{n % 2}"
            answer = " ".join(chance.choices(VOCABULARY, cum_weights=ZIPF, k=30))
            script = Script(deployment, f"m{n}", agent="usual" if n % 200 else "rare")
            await (await script.start(f"{objective} order{n}")).end(text=answer)
            texts[f"m{n}"] = f"A title {objective} {answer}"
        async with Views(deployment, home) as views:
            await views.catch_up()
            began = time.process_time()
            while (await views.words.find(MissionFilter("me"), "walrus", limit=1, after=None))[2]:
                pass
            print(f"indexing: {(time.process_time() - began) / REAL * 1000:.2f} ms of CPU for a mission")
        store = ViewStore(home.path / FILE, await identity_of(deployment), deployment.manifest.shards)
        await store.run(store.be_a_draft)
        missions, words = await store.run(copy_rows, store, texts, await deployment.keys.for_user("me"), count)
        await store.close()
    print(f"{missions} missions, {words} rows of words, {store.path.stat().st_size / 1e6:.0f} MB", flush=True)
    await team.serve(env={"REMIT_HOME": str(home.path)})
    last = await team.request("list", conversation=f"c{count - 1}" if count > REAL else "m0")
    assert len(last["missions"]) == 1, "serve does not use the filled views"


async def main(count, turns):
    async with stack() as few, stack() as lots:
        await fill(few, REAL)
        await fill(lots, count)
        print(f"filling took {time.process_time():.0f} s of CPU")
        for name, fields in REQUESTS.items():
            times, pages = ([], []), [[], []]
            for _, (side, team) in itertools.product(range(turns), enumerate((few, lots))):
                began = time.perf_counter()
                reply = await team.request("list", limit=25, **fields)
                times[side].append(time.perf_counter() - began)
                assert "unsearched" not in reply
                pages[side] = [each["id"] for each in reply["missions"]]
            assert pages[0] == pages[1], name
            small, large = (statistics.median(each) * 1000 for each in times)
            print(f"{name} ({len(pages[0])} found): {small:.1f} and {large:.1f} ms, {large / small:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--turns", type=int, default=21)
    uvloop.run(main(**vars(parser.parse_args())))
