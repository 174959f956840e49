"""Calling language models. Internal.

Read `model` first, for the interface. `build` makes a model from its settings. A call goes from `fallback` to `remote`,
which retries, to `attempt`, which speaks one of the protocols in `providers`.
"""
