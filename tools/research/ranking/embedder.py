"""Vectors for texts, from a local model or a model server. Without them, ranking goes on by words."""

import asyncio
import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

import aiohttp
import numpy as np
import structlog
from cachetools import LRUCache
from msgspec import Struct, json

from ....base.errors import RemitError
from ....base.proxy import proxy_for
from ...context import valid_unicode
from ...secrets import Secrets
from ..local_models import client as local
from ..local_models.catalog import ENGLISH, MULTILINGUAL
from ..settings import EmbeddingSettings
from .index import Scores
from .words import code_of

log = structlog.get_logger()

_CHARS = 2000
_SECONDS, _PAUSE_SECONDS = 60, 300
_BATCH, _REPLY_BYTES = 32, 16 << 20
_UNRELATED = {MULTILINGUAL: 0.43, ENGLISH: 0.5}
"""The cosine that these models give to texts which have nothing in common. Other models are taken to give 0."""
_OPENAI, _OLLAMA = "https://api.openai.com/v1", "http://127.0.0.1:11434"


class _Item(Struct):
    embedding: list[float]
    index: int = 0


class _Reply(Struct):
    data: list[_Item] = []
    embeddings: list[list[float]] = []


class Embedder:
    """Turns texts into vectors, and caches them. After a failure it does not use the model for five minutes."""

    def __init__(self, settings: EmbeddingSettings, folder: Path) -> None:
        self._settings, self.is_local = settings, settings.provider == "local"
        self._source = local.model_source(settings.model or MULTILINGUAL, settings.folder, folder)
        self._languages = set(map(code_of, settings.covered))
        self._known = LRUCache[bytes, Scores](4096)
        self._one_at_a_time = asyncio.Lock()
        self._paused_until, self._has_warned = 0.0, False

    def covers(self, language: str) -> bool:
        return not self._languages.isdisjoint((language, "*"))

    def warm(self) -> None:
        """Have a local model loaded now, since it is about to be used."""
        if self.is_local and not self._known and time.monotonic() >= self._paused_until:
            local.start(local.ModelRequest("vectors", self._source, ()))

    def likeness(self, cosines: Scores) -> Scores:
        """From 0 for unrelated texts to 1 for the same, whatever the model."""
        floor = _UNRELATED.get(self._source, 0)
        return ((cosines - floor) / (1 - floor)).clip(0)

    def clear(self) -> None:
        self._known.clear()

    async def vectors(self, texts: Sequence[str]) -> Scores | None:
        """A unit vector for each text, or None while the model is unavailable."""
        cut = [valid_unicode(text[:_CHARS]).strip() or "." for text in texts]
        keys = [hashlib.sha256(text.encode()).digest() for text in cut]
        async with self._one_at_a_time:
            if time.monotonic() < self._paused_until:
                return None
            found = {key: self._known[key] for key in keys if key in self._known}
            new = [*{key: text for key, text in zip(keys, cut, strict=True) if key not in found}.items()]
            try:
                async with asyncio.timeout(_SECONDS):
                    for batch in (dict(new[start : start + _BATCH]) for start in range(0, len(new), _BATCH)):
                        rows = await self._embed([*batch.values()])
                        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
                        found.update(zip(batch, rows, strict=True))
                vectors = np.stack([found[key] for key in keys])
            except Exception as error:  # The model's libraries share no class of errors.
                self._pause(error)
                return None
            self._known.update(found)
            self._has_warned &= not new
            return vectors

    def _pause(self, error: Exception) -> None:
        if not self._has_warned:
            # Other errors may quote a text.
            cause = str(error) if isinstance(error, RemitError | OSError) else ""
            log.warning("the embedding model cannot be used; ranking by words", cause=cause or type(error).__name__)
        self._paused_until, self._has_warned = time.monotonic() + _PAUSE_SECONDS, True
        self.clear()

    async def _embed(self, texts: list[str]) -> Scores:
        if not self.is_local:
            return np.array(await self._ask(texts), np.float32)
        answer = await local.ask(local.ModelRequest("vectors", self._source, texts))
        return np.stack([np.frombuffer(each, np.float32) for each in answer.vectors])

    async def _ask(self, texts: list[str]) -> list[list[float]]:
        settings = self._settings
        usual, path = (_OPENAI, "embeddings") if settings.provider == "openai" else (_OLLAMA, "api/embed")
        base = (settings.base_url or usual).strip().rstrip("/")
        variable = settings.api_key_env or ("OPENAI_API_KEY" if base == _OPENAI else None)
        headers = {"Authorization": f"Bearer {Secrets('[research.embeddings]').read(variable)}"} if variable else {}
        request, body = {"model": settings.model.strip(), "input": texts}, bytearray()
        async with aiohttp.request(
            "POST", f"{base}/{path}", json=request, headers=headers, allow_redirects=False, proxy=proxy_for(base)
        ) as response:
            if response.status != 200:
                raise RemitError("unavailable", f"its server answered {response.status}")
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _REPLY_BYTES:
                    raise RemitError("too_large", f"its server's reply is over {_REPLY_BYTES:,} bytes")
        reply = json.decode(body, type=_Reply)
        return reply.embeddings or [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
