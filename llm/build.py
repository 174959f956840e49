"""From settings to a model. Nothing is connected, and no key is read, before the first call."""

from collections.abc import Mapping

from ..base.errors import suggestion
from .fallback import FallbackModel
from .model import Model, ModelError
from .output_limit import within_listed_window
from .remote import RemoteModel
from .script import ScriptModel
from .settings import ModelSettings


def build_model(name: str, models: Mapping[str, ModelSettings]) -> Model:
    """The model of `[models.NAME]`, with its fallbacks. Raises ModelError if one is not configured."""
    names = [name, *_settings(name, models).fallbacks]
    chain = {each: _single(each, _settings(each, models)) for each in names}
    return FallbackModel(chain) if len(chain) > 1 else chain[name]


def _settings(name: str, models: Mapping[str, ModelSettings]) -> ModelSettings:
    if name not in models:
        raise ModelError("model_not_configured", f"there is no [models.{name}]; {suggestion(name, models)}")
    return models[name]


def _single(name: str, settings: ModelSettings) -> Model:
    if settings.provider == "script":
        return ScriptModel(name, settings)
    return RemoteModel(name, within_listed_window(settings))
