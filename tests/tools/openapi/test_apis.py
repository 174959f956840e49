import asyncio
import contextlib
import json

import pytest
from aiohttp import web
from support.model_server import call, say
from support.team import eventually

from remit import ToolContext
from remit.base.errors import RemitError
from remit.base.json_schema import check_schema
from remit.tools.base import ToolFailedError, ToolInvocation, UnknownOutcomeError
from remit.tools.openapi.settings import ApiSettings
from remit.tools.openapi.source import ApiSource
from remit.tools.registry import ToolRegistry

SECRET = "s3cret/key+0123456789"
SHOP = """\ufeffopenapi: 3.0.3
servers: [{url: /v1}]
paths:
  /items/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: items.get
      summary: One item.
      parameters:
        - {name: key, in: query, required: true, schema: {type: string}}
        - {name: X-Token, in: header, required: true, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, schema: {type: object}}
        - {name: land, in: query, schema: {enum: [no, 2026-01-31]}}
    put:
      operationId: replace
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Item'}}}}
    delete: {}
    post:
      operationId: order
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {properties: {note: {type: string}, gift: {type: boolean}}}}
    patch:
      operationId: upload
      requestBody: {content: {multipart/form-data: {}}}
components:
  schemas:
    Item:
      allOf:
        - required: [id, created]
          properties: {id: {type: integer, minimum: 0, exclusiveMinimum: true}, created: {readOnly: true}}
        - properties:
            name: {type: string, nullable: true, pattern: '\\p{L}'}
            size: {type: integer}
            parts: {type: array, items: {$ref: '#/components/schemas/Item'}}
""".replace("\n", "\r\n")


class Shop:
    def __init__(self):
        self.seen, self.description = [], SHOP

    async def handle(self, request):
        if request.path == "/openapi.yaml":
            return web.Response(text=self.description, status=200 if self.description else 503)
        self.seen.append((request, await request.text()))
        match request.path.rpartition("/")[2]:
            case "drop":
                request.transport.close()
            case "hang":
                await asyncio.sleep(30)
            case "away":
                raise web.HTTPTemporaryRedirect(f"{self.elsewhere}/v1/items/1")
            case "moved":
                raise web.HTTPTemporaryRedirect("/v1/items/1")
            case "proxied":
                raise web.HTTPGatewayTimeout
            case "crashed":
                raise web.HTTPInternalServerError
            case "slow":
                return web.Response(status=524)
            case "closed":
                raise web.HTTPServiceUnavailable
            case "seen":
                raise web.HTTPSeeOther("/v1/items/1")
            case "missing":
                return web.Response(status=404, text="x" * 1990 + SECRET)
            case "picture":
                return web.Response(body=b"\x89PNG\0", content_type="image/png")
            case "flood":
                return web.Response(body=b" " * (17 << 20), content_type="text/plain")
        return web.json_response({"url": request.raw_path, "token": request.headers.get("X-Token")})


@contextlib.asynccontextmanager
async def served():
    shop, application = Shop(), web.Application()
    application.router.add_route("*", "/{path:.*}", shop.handle)
    runner = web.AppRunner(application, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    shop.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield shop
    await runner.cleanup()


@pytest.fixture
async def shop(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    async with served() as shop:
        yield shop


@contextlib.asynccontextmanager
async def opened(folder, openapi, changed=lambda: None, **more):
    source = ApiSource("shop", ApiSettings(openapi, **more), folder)
    try:
        await source.open(changed)
        yield source
    finally:
        await source.close()


@pytest.fixture
async def tools(shop, tmp_path):
    secrets = {"headers": {"x-token": "${SHOP_KEY}"}, "query": {"key": "${SHOP_KEY}"}}
    async with opened(tmp_path, f"{shop.url}/openapi.yaml", effects={"order": "idempotent"}, **secrets) as source:
        yield {tool.name: tool for tool in source.tools}


async def use(tool, **arguments):
    return await tool.run(tool.validate(arguments), ToolInvocation(ToolContext(), None))


async def test_operations_become_flat_tools(tools, shop):
    effects = {"items_get": "read", "order": "idempotent", "replace": "write", "delete_items_id": "write"}
    assert {name: tool.effect for name, tool in tools.items()} == effects
    for tool in tools.values():
        check_schema(tool.spec.parameters)
    described = tools["items_get"].spec.parameters["properties"]
    assert list(described) == ["id", "X-Note", "tag", "filter", "land"]
    assert described["land"] == {"enum": ["no", "2026-01-31"]}

    await use(tools["replace"], id="a", body_id=1, name=None, size=None, parts=[{"id": 2, "parts": []}])
    assert json.loads(shop.seen[-1][1]) == {"id": 1, "name": None, "parts": [{"id": 2, "parts": []}]}
    with pytest.raises(RemitError, match=r"parts\[0\].id: 0 is less than or equal"):
        await use(tools["replace"], id="a", body_id=1, parts=[{"id": 0}])
    await use(tools["order"], id="a", note="a&b=c", gift=True)
    assert shop.seen[-1][1] == "note=a%26b%3Dc&gift=true"


async def test_arguments_stay_text_and_secrets_stay_hidden(tools, shop):
    get = tools["items_get"]
    output = await use(get, id="a?b#c%2e@é", tag=["x&key=1", "y+ z"], filter={"color": "red"})
    request = shop.seen[-1][0]
    assert request.path == "/v1/items/a?b#c%2e@é" and request.headers["X-Token"] == SECRET
    assert [*request.query.items()] == [("tag", "x&key=1"), ("tag", "y+ z"), ("color", "red"), ("key", SECRET)]
    assert "s3cret" not in output.text and output.text.count("[secret]") == 2
    assert get.validate({"id": "1", "tag": '["x"]'}) == {"id": "1", "tag": ["x"]}
    await use(get, id="src/main.py")
    assert shop.seen[-1][0].raw_path.startswith("/v1/items/src%2Fmain.py?")
    climbing = ({"id": each} for each in ("..", "", "a/../b", "a/..;x/b", "/a", "a//b", "a/.", "a\\b"))
    for bad in (*climbing, {"X-Note": "a\r\nb: c"}, {"filter": {"KEY": 1}}, {"key": ""}):
        with pytest.raises(RemitError, match=f"bad arguments for items_get: {next(iter(bad))}"):
            get.validate({"id": "1"} | bad)
    with pytest.raises(ToolFailedError, match=r"^HTTP 404: x+\[secret\]$"):
        await use(get, id="missing")
    assert "/v1/items/1?key=" in (await use(get, id="moved")).text
    async with served() as other:
        shop.elsewhere = other.url
        with pytest.raises(ToolFailedError, match="HTTP 307, a redirect"):
            await use(get, id="away")
        assert not other.seen


async def test_a_description_that_echoes_a_secret_does_not_show_it(shop, tmp_path):
    shop.description = SHOP.replace("One item.", f"Try {SECRET}").replace("[no, ", f"['{SECRET}', ")
    settings = ApiSettings(f"{shop.url}/openapi.yaml", query={"key": "${SHOP_KEY}"})
    async with ToolRegistry({}, [ApiSource("shop", settings, tmp_path)]) as registry:
        shown = repr(registry.tools["items_get"].spec)
    assert SECRET not in shown and shown.count("[secret]") == 2


async def test_replies_of_every_kind_and_no_write_is_sent_twice(tools, shop):
    (file,) = (await use(tools["items_get"], id="picture")).files
    assert (file.name, file.media_type, file.content) == ("items_get.png", "image/png", b"\x89PNG\0")
    with pytest.raises(ToolFailedError, match="larger than 16 MiB"):
        await use(tools["items_get"], id="flood")
    delete = tools["delete_items_id"]
    for id, error, seconds in (
        ("drop", UnknownOutcomeError, 30),
        ("moved", ToolFailedError, 30),
        ("proxied", UnknownOutcomeError, 30),
        ("seen", UnknownOutcomeError, 30),
        ("hang", UnknownOutcomeError, 0.5),
    ):
        shop.seen.clear()
        delete.timeout_seconds = seconds
        with pytest.raises(ToolFailedError) as caught:
            await use(delete, id=id)
        assert caught.type is error and len(shop.seen) == 1


async def test_a_server_that_is_away(shop, tmp_path):
    shop.description, changes = "", []
    async with opened(tmp_path, f"{shop.url}/openapi.yaml", lambda: changes.append(1), prefix="s_") as source:
        assert "HTTP 503" in source.problem and not source.tools
        shop.description = SHOP
        await eventually(lambda: changes)
        assert source.problem is None and source.tools[0].name == "s_items_get"
    async with served() as gone:
        source = ApiSource("shop", ApiSettings(f"{gone.url}/openapi.yaml", operations=("order",)), tmp_path)
        await source.open(lambda: None)
    with pytest.raises(ToolFailedError, match="nothing was sent") as caught:
        await use(source.tools[0], id="1")
    await source.close()
    assert caught.type is ToolFailedError


async def test_bad_descriptions_are_refused_with_the_cause(shop, tmp_path):
    laughs = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
    for text, more, cause in (
        ('{"swagger": "2.0"}', {}, "Swagger 2"),
        ("<html>", {}, "no OpenAPI description"),
        ("a: [", {}, "not valid JSON or YAML"),
        (laughs, {}, "aliases expand"),
        ("a: &a [*a]", {}, "part of itself"),
        ("a: " + "[" * 100_000, {}, "nest"),
        ('{"a":' + "[" * 100_000, {}, "nested more than"),
        (SHOP, {"base_url": ""}, "set base_url"),
        (SHOP, {"operations": ("ordr",)}, "did you mean 'order'"),
        (SHOP, {"operations": ("upload",)}, "multipart"),
        (SHOP.replace("'#/components", "'other.yaml#/components"), {"operations": ("replace",)}, "bundle it"),
        (SHOP, {"headers": {"A": "${SHOP_UNSET}"}}, "SHOP_UNSET, which is not set"),
    ):
        (tmp_path / "api").write_text(text)
        with pytest.raises(RemitError, match=cause):
            async with opened(tmp_path, "api", **{"base_url": shop.url} | more):
                pass
    async with served() as other:
        shop.description = SHOP.replace("url: /v1", f"url: '{other.url}'")
        with pytest.raises(RemitError, match="a server elsewhere"):
            async with opened(tmp_path, f"{shop.url}/openapi.yaml"):
                pass


async def test_references_do_not_multiply(shop, tmp_path):
    schemas = {f"s{n}": {"properties": {side: {"$ref": f"#/s/s{n + 1}"} for side in "ab"}} for n in range(60)}
    body = {"content": {"application/json": {"schema": {"$ref": "#/s/s0"}}}}
    paths = {"/": {"post": {"requestBody": body}}}
    document = {"openapi": "3.1.0", "paths": paths, "s": schemas | {"s60": {"type": ["string", "null"]}}}
    (tmp_path / "api.json").write_text(json.dumps(document))
    async with opened(tmp_path, "api.json", base_url=shop.url) as source:
        assert len(json.dumps(source.tools[0].spec.parameters)) < 10_000


async def test_a_mission_uses_an_api(team, shop):
    api = f'[apis.shop]\nopenapi = "{shop.url}/openapi.yaml"\nheaders = {{ X-Token = "${{SHOP_KEY}}" }}'
    team.configure({"buyer": 'groups = { shop = "auto" }'}, extra=f"{api}\nuntrusted = false")
    team.scripts["buyer"] = [call(("order", {"id": "1"})), call(("order", {"id": "drop"})), say("Done.")]
    await team.here()
    await team.submit("buyer")
    mission = await team.waiting()
    assert mission["questions"][0]["kind"] == "outcome_unknown"
    first, second = (request.headers for request, _ in shop.seen)
    assert mission["trace_id"] in first["traceparent"] and first["Idempotency-Key"] != second["Idempotency-Key"]
    record = json.dumps([await team.events(), team.model.requests])
    assert "[secret]" in record and "s3cret" not in record


async def test_a_server_that_fails_in_mid_request_may_have_made_the_write(tools):
    for id, kind in (("crashed", UnknownOutcomeError), ("slow", UnknownOutcomeError), ("closed", ToolFailedError)):
        with pytest.raises(ToolFailedError) as failed:
            await use(tools["delete_items_id"], id=id)
        assert failed.type is kind


async def test_replies_are_untrusted_unless_the_table_says_otherwise(tools, shop, tmp_path):
    assert all(tool.untrusted for tool in tools.values())
    async with opened(tmp_path, f"{shop.url}/openapi.yaml", untrusted=False) as source:
        assert {tool.untrusted for tool in source.tools} == {False}
