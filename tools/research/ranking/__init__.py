"""Ordering texts by how well they answer a query. Read `ranker` first."""
