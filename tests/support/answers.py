"""Answering a question as a person does: look at it, then name it."""


async def answer_open(team, text, id="m", user="me", **more):
    (question,) = (await team.request("get", user, id=id, **more))["questions"]
    return await team.request("answer", user, id=id, question=question["id"], text=text, **more)
