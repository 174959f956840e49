"""A shop's help desk: an agent behind three endpoints, which works for the customer who is signed in."""

from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

import remit

SESSIONS = {"demo-17": "cust-17", "demo-18": "cust-18"}  # Stands for your own sign-in.
ORDERS = {"cust-17": {"A-1": "a kettle, 39.00 EUR"}, "cust-18": {"B-7": "a lamp, 54.00 EUR"}}


@remit.tool(effect="read")
def orders(context: remit.ToolContext) -> dict[str, str]:
    """List the customer's orders."""
    return ORDERS[context.customer]


@remit.tool(effect="write")
def cancel_order(order: str, context: remit.ToolContext) -> str:
    """Cancel one of the customer's orders."""
    return f"Canceled {ORDERS[context.customer][order]}."


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with remit.start(Path(__file__).with_name("remit.toml"), user="shop") as client:
        yield {"remit": client}


app = FastAPI(lifespan=lifespan)


def signed_in(request: Request, login: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> remit.Client:
    if login.credentials not in SESSIONS:
        raise HTTPException(401)
    return request.state.remit.acting_for(SESSIONS[login.credentials])


Customer = Annotated[remit.Client, Depends(signed_in)]
Text = Annotated[str, Body(embed=True)]


def reply(mission):
    pending = [each for each in mission["proposals"] if each["state"] == "pending"]
    confirm = {f"/confirm/{mission['id']}/{each['id']}": each["arguments"] for each in pending}
    return {"state": mission["state"], "answer": mission["result"] and mission["result"]["text"], "confirm": confirm}


@app.post("/ask")
async def ask(customer: Customer, text: Text):
    return reply(await customer.run("desk", text))


@app.post("/confirm/{mission}/{proposal}")
async def confirm(customer: Customer, mission: str, proposal: str):
    await customer.approve(mission, proposal)
    return reply(await customer.wait(mission))


@app.post("/stream")
async def stream(customer: Customer, text: Text):
    pieces = customer.stream("desk", text, read_only=True)
    first = await anext(pieces, "")  # A refusal is raised here, while the status can still say so.

    async def answer():
        yield first
        async for piece in pieces:
            yield piece

    return StreamingResponse(answer(), media_type="text/plain")


@app.exception_handler(remit.RemitError)
async def refused(request: Request, error: remit.RemitError):
    statuses = {"bad_request": 400, "not_found": 404, "conflict": 409, "busy": 429}
    return JSONResponse({"error": error.code}, statuses.get(error.code, 502))
