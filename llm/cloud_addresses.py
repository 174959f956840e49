"""Where each cloud serves each protocol."""

from urllib.parse import urlsplit

CLOUDS = ("azure", "bedrock", "vertex")

_VERTEX_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_VERTEX_PATHS = {"messages": "publishers/anthropic", "chat": "endpoints/openapi", "responses": "publishers/openai/v1"}


def cloud_url(cloud: str, protocol: str, base_url: str | None, region: str, project: str) -> str:
    """The root of the protocol's API. A `base_url` takes the place of the host, or of all if it has a path."""
    root = (base_url or "").strip().rstrip("/").removesuffix("/chat/completions")
    if urlsplit(root).path:
        return root
    if cloud == "vertex":
        root = root or f"https://{_VERTEX_HOSTS.get(region, f'{region}-aiplatform.googleapis.com')}"
        return f"{root}/v1/projects/{project}/locations/{region}/{_VERTEX_PATHS[protocol]}"
    if cloud == "bedrock":
        root = root or f"https://bedrock-mantle.{region}.api.aws"
    return f"{root}/anthropic" if protocol == "messages" else f"{root}/openai/v1"
