"""How well names are found in paragraphs of XQuAD English, from the folder REMIT_DATA.

entity_labels.json is model-labelled: a language model listed the names in the first passage of every eighth paragraph,
before the recognizer was run. XQuAD is by Artetxe, Ruder and Yogatama, from Wikipedia, under CC BY-SA 4.0.
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from remit.tools.research.entities.spellings import full_names, key_of
from remit.tools.research.local_models.catalog import NAMES
from remit.tools.research.local_models.client import ModelRequest, ask
from remit.tools.research.passages import passages_of


def scores(found, wanted):
    right = len(found & wanted)
    precision, recall = right / len(found), right / len(wanted)
    return f"F1 {2 * right / (len(found) + len(wanted)):.3f}, precision {precision:.3f}, recall {recall:.3f}"


async def main(data):
    labels = json.loads(Path(__file__).with_name("entity_labels.json").read_text(encoding="utf-8"))
    lines = (Path(data) / "xquad-en/corpus.jsonl").read_text(encoding="utf-8").splitlines()
    texts = {each["_id"]: passages_of(each["text"])[0] for each in map(json.loads, lines) if each["_id"] in labels}
    await ask(ModelRequest("names", NAMES, ()))
    began = time.perf_counter()
    names = dict(zip(texts, (await ask(ModelRequest("names", NAMES, [*texts.values()]))).names, strict=True))
    took = time.perf_counter() - began
    found = {
        (id, key_of(each.text), each.kind) for id, own in names.items() for each in own if len(key_of(each.text)) > 1
    }
    wanted = {(id, key_of(name), kind) for id, kinds in labels.items() for kind, own in kinds.items() for name in own}
    print(f"{len(wanted)} names in {len(texts)} passages, {took / len(texts) * 1000:.0f} ms a passage")
    print("name and kind:", scores(found, wanted))
    print("name alone:", scores({each[:2] for each in found}, {each[:2] for each in wanted}))
    for kind in ("person", "organisation", "place"):
        print(f"{kind}:", scores(*({each for each in some if each[2] == kind} for some in (found, wanted))))
    merged = [f"{a.text} = {b.text}" for own in names.values() for a, b in full_names(own).items() if a != b]
    print("merged:", "; ".join(merged))
    if "--errors" in sys.argv:
        print("wrong:", sorted(found - wanted), "\nmissed:", sorted(wanted - found))


if __name__ == "__main__":
    if not (data := os.environ.get("REMIT_DATA")):
        sys.exit("skipped: REMIT_DATA must name a folder that holds xquad-en")
    asyncio.run(main(data))
