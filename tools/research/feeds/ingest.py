"""The shipped workflow `ingest_feeds`, which lets a schedule fill the pool without a model."""

from dataclasses import dataclass

from ...workflow.graph import END, START, Workflow
from ...workflow.state import Replace


@dataclass
class Ingestion:  # noqa: D101  A docstring would enter the workflow's schema, and so its version.
    summary: Replace[str] = ""


workflow = Workflow(Ingestion, result="summary")
workflow.tool("ingest", "ingest_feeds", lambda _: {}, into="summary")
workflow.edge(START, "ingest", END)
