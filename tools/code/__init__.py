"""The side of a code agent that runs beside the user's code, in a tool process. Internal, but for `Run`.

Read `run` first, which is what the code calls. `session` suspends the code at each operation and hands it results,
`exchange` has what it and the worker tell each other, and `adapters` run other frameworks' agents on a `Run`.
"""
