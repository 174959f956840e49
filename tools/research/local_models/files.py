"""Finds a model's files in a folder, or downloads them from Hugging Face."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

from .catalog import REVISIONS


def model_file(source: str, *names: str) -> str:
    """The path of the first of `names` that the model has. `source` is an absolute path, or a name on the hub.

    The hub is asked only if none was downloaded before. Raises OSError.
    """
    if Path(source).is_absolute():
        paths = [str(Path(source, name)) for name in names if Path(source, name).is_file()]
    else:
        cached = (try_to_load_from_cache(source, name, revision=REVISIONS.get(source)) for name in names)
        paths = [path for path in cached if isinstance(path, str)] or _downloaded(source, names)
    if not paths:
        raise FileNotFoundError(f"{source} has no {' or '.join(names)}")
    return paths[0]


def _downloaded(source: str, names: tuple[str, ...]) -> list[str]:
    for name in names:
        try:
            return [hf_hub_download(source, name, revision=REVISIONS.get(source))]
        except RemoteEntryNotFoundError:
            continue
        except (HfHubHTTPError, LocalEntryNotFoundError):
            raise FileNotFoundError(f"{source} could not be downloaded from Hugging Face") from None
    return []
