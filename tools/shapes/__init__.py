"""Users' types as JSON Schemas and checks, whether msgspec, Pydantic or annotated-types wrote their constraints."""
