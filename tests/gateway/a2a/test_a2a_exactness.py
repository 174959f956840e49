"""What a caller sends arrives as it was sent, or is refused."""

LARGE = [2**53 + 1, -1234567890123456789, 10**30 + 1]


async def post(office, agent, *parts, id="one"):
    message = {"messageId": id, "role": "ROLE_USER", "parts": parts}
    request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
    return (
        await office.http.post(f"{office.team.url}/a2a/{agent}", json=request, headers={"A2A-Version": "1.0"})
    ).json()


async def test_large_integers_keep_their_digits(office, team):
    await office.open()
    data = {"ids": LARGE, "text": str(LARGE[0]), "mole": 6.02e23, "small": 2**53}
    task = (await post(office, "plain", {"data": data}))["result"]["task"]
    (started,) = await team.events("task_started", id=task["id"])
    assert started["content"]["inputs"] == data


async def test_a_message_id_that_is_used_for_other_content_is_refused(office):
    await office.open()
    parts = {"text": "Pay"}, {"data": {"a": 1, "b": LARGE[0]}}
    first = (await post(office, "plain", *parts))["result"]["task"]
    again = await post(office, "plain", parts[0], {"data": {"b": LARGE[0], "a": 1}})
    assert again["result"]["task"]["id"] == first["id"]
    for others in (({"text": "Refund"}, parts[1]), (parts[0], {"data": {"a": 2, "b": LARGE[0]}})):
        assert "messageId" in (await post(office, "plain", *others)).get("error", {}).get("message", "")
