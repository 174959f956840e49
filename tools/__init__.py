"""Tools and guardrails: how they are declared, loaded and run.

Read `base` first, for the `Tool` interface. `function_tool` has the `@tool` decorator, `loading` imports users' files,
and `registry` merges their tools with those of `mcp`, `openapi` and `research`. Only the names that `remit` exports are
public.
"""
