"""Every verb of the API, declared once with its request, reply, errors and summary.

The client's methods, `/openapi.json` and the console's types all follow from these declarations. Read `verb` first,
then a group of verbs such as `missions`. The handlers are in `gateway/verbs`.
"""
