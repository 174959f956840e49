"""Tool processes: where users' tools, guardrails, workflow functions and inverses run, so that a worker can kill them.

Read `pool` first, which places calls and runs them again. `process` supervises one process, `host` is the program that
runs in it, and `channel` joins the two. `stand_ins` has what the worker calls in place of the users' functions.
"""
