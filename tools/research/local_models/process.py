"""Loads the local models and runs them. This is the program that `client` starts."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

from ...documents.pool import serve
from .client import MOST_SECONDS, ModelAnswer, ModelRequest
from .embedding import embedding_model
from .recognition import NameModel

_threads = ThreadPoolExecutor(2)
_embedding_model, _name_model = cache(embedding_model), cache(NameModel)


def _answer(request: ModelRequest, _body: bytes) -> ModelAnswer:
    try:
        if request.job == "names":
            return ModelAnswer(names=[*_threads.map(_name_model(request.source), request.texts)])
        vectors = _threads.map(_embedding_model(request.source), request.texts)
        return ModelAnswer([each.astype("float32").tobytes() for each in vectors])
    except Exception as error:  # The libraries share no class of errors, and others than OSError may quote a text.
        return ModelAnswer(problem=str(error) if isinstance(error, OSError) else type(error).__name__)


if __name__ == "__main__":
    serve(_answer, ModelRequest, MOST_SECONDS)
