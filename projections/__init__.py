"""Read models that answer queries, each of which can be rebuilt from the journal. Internal.

Start with `views.py`, which has the queries. `follower.py` feeds commits to `projector.py`, which writes `store.py`.
"""
