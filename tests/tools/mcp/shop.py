"""An MCP server for these tests, on the SDK. usage: shop.py modern|legacy [PORT]"""

import asyncio
import base64
import json
import os
import sys
from pathlib import Path

from mcp import types
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError

LEGACY = sys.argv[1] == "legacy"
TOKEN = os.environ.get("SHOP_TOKEN", "")
FORM = {"type": "object", "properties": {"count": {"type": "integer", "minimum": 1}}, "required": ["count"]}
bus = InMemorySubscriptionBus()
tools = {name: f"The {name} tool." for name in ("order", "crash", "hang", "fail", "grow", "picture", "a.b c", "huge")}
tools["look"] = f"Looks, with {TOKEN}."


def text(value, **more):
    return types.CallToolResult(content=[types.TextContent(text=value)], **more)


async def list_tools(ctx, params):
    start = int(params.cursor) if params and params.cursor else 0
    listed = [
        types.Tool(
            name=name,
            description=description,
            input_schema={"type": "object"},
            annotations=types.ToolAnnotations(read_only_hint=name == "look"),
        )
        for name, description in tools.items()
    ]
    listed.append(types.Tool(name="bad", input_schema={"type": "object", "properties": {"x": {"type": "strng"}}}))
    return types.ListToolsResult(
        tools=listed[start : start + 4], next_cursor=str(start + 4) if listed[start + 4 :] else None
    )


async def order(ctx, params):
    message = f"How many {params.arguments['item']}? {TOKEN}"
    if LEGACY:
        answer = await ctx.session.elicit_form(message, FORM, related_request_id=ctx.request_id)
    elif params.input_responses:
        answer = params.input_responses["q"]
    else:
        request = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=FORM))
        return types.InputRequiredResult(input_requests={"q": request})
    return text(f"{params.arguments['item']} {answer.action} {answer.content}")


async def call_tool(ctx, params):
    match params.name:
        case "order":
            return await order(ctx, params)
        case "crash":
            os._exit(1)
        case "hang":
            await asyncio.Event().wait()
        case "fail":
            return text(f"no stock for {TOKEN}", is_error=True)
        case "huge":
            return text("x" * (17 << 20))
        case "picture":
            image = types.ImageContent(data=base64.b64encode(b"PNG").decode(), mime_type="image/png")
            return types.CallToolResult(content=[image])
        case "grow":
            tools.update(params.arguments)
            await (ctx.session.send_tool_list_changed() if LEGACY else bus.publish(ToolsListChanged()))
            return text("grown")
    print("words on stderr", TOKEN, file=sys.stderr, flush=True)
    header = ctx.request.headers.get("authorization") if ctx.request else None
    seen = {"name": params.name, "revision": ctx.protocol_version, "token": header or TOKEN, "pid": os.getpid()}
    return text(json.dumps(seen | {"env": list(os.environ), "trace": (ctx.meta or {}).get("traceparent")}))


async def list_resources(ctx, params):
    return types.ListResourcesResult(resources=[types.Resource(uri="shop://hours", name="hours")])


async def read_resource(ctx, params):
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=params.uri, text="Open from nine.")])


async def get_prompt(ctx, params):
    if params.name != "manner":
        raise MCPError(types.INVALID_PARAMS, "Unknown prompt")
    content = types.TextContent(text=f"clerk is {params.arguments['tone']}.")
    return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])


server = Server(
    "shop",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_read_resource=read_resource,
    on_get_prompt=get_prompt,
    on_subscriptions_listen=ListenHandler(bus),
)


async def over_stdio():
    if LEGACY:  # As an older server does, it refuses the newer handshake.
        request = json.loads(sys.stdin.buffer.raw.readline())
        print("A banner\n" + json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": UNKNOWN}), flush=True)
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options(NotificationOptions(tools_changed=True)))


async def over_http(port):
    import socket

    import uvicorn
    from starlette.responses import PlainTextResponse

    app = server.streamable_http_app()

    async def front(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {TOKEN}".encode():
            return await PlainTextResponse("", 401)(scope, receive, send)
        if LEGACY and headers.get(b"mcp-method") == b"server/discover":
            return await PlainTextResponse("", 400)(scope, receive, send)
        return await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", port))
    Path("port").write_text(str(listener.getsockname()[1]))
    await uvicorn.Server(uvicorn.Config(front, log_level="critical")).serve([listener])


UNKNOWN = {"code": -32601, "message": "Method not found"}
asyncio.run(over_http(int(sys.argv[2])) if sys.argv[2:] else over_stdio())
