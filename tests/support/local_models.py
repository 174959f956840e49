"""The real local models, which are downloaded once."""

import pytest

from remit.base.errors import RemitError
from remit.tools.research.local_models.client import ModelRequest, ask


async def require_model(job, source):
    try:
        await ask(ModelRequest(job, source, ()))
    except RemitError as error:
        if "could not be downloaded" not in error.message:
            raise
        pytest.skip(error.message)
