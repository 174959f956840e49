"""Notifications for people, through Apprise to a real SMTP server and to services on loopback."""

import asyncio
import email
import email.policy
import re
from contextlib import closing

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from aiosmtpd.smtp import SMTP
from playwright.async_api import expect
from support.browser import console
from support.model_server import call, say
from support.team import eventually

from remit.broker import subjects
from remit.config.notifications import NotificationSettings
from remit.gateway.notifications.services import Service

USERS = """
[roles.staff]
agents = ["*"]
tools = ["*"]
[users.bob]
roles = ["staff"]
name = "Bob <!channel>"
email = "bob+remit@example.com"
[users.cy]
email = "cy@example.com"
"""
MAIL = '[notifications.mail]\nurl_env = "MAIL_URL"\n'
CHAT = '[notifications.chat]\nurl_env = "CHAT_URL"\n'


class Mails(list):
    is_down = False

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        if self.is_down:
            return "451 Try again later"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.append((*envelope.rcpt_tos, message["Subject"], message.get_body("plain").get_content()))
        return "250 OK"


@pytest.fixture
async def mails(monkeypatch):
    found = Mails()
    server = await asyncio.get_running_loop().create_server(lambda: SMTP(found, hostname="test"), "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    monkeypatch.setenv("MAIL_URL", f"mailto://127.0.0.1:{port}?from=remit@example.com&to={{email}}")
    yield found
    server.close()


@pytest.fixture
async def chat(monkeypatch):
    """A service that takes JSON, and answers only while `is_up` is set."""

    async def receive(request):
        server.asked += 1
        await server.is_up.wait()
        server.got.append(await request.json())
        return web.Response()

    application = web.Application()
    application.add_routes([web.post("/secret-path", receive)])
    async with TestServer(application) as server:
        server.got, server.asked, server.is_up = [], 0, asyncio.Event()
        monkeypatch.setenv("CHAT_URL", f"json://127.0.0.1:{server.port}/secret-path")
        yield server
        server.is_up.set()


async def all_sent(team):
    async def is_empty():
        streams = (subjects.NOTICES, subjects.NOTIFICATIONS)
        return not any([(await team.nats.jetstream().stream_info(each)).state.messages for each in streams])

    await eventually(is_empty)


async def test_each_decider_gets_a_mail_without_content_whose_link_opens_the_proposal(team, company, mails):
    company(team, MAIL, USERS)
    runtime = await team.here()
    await team.submit("a", "Pay SECRET-7.", user="bob", title="SECRET")
    await eventually(lambda: len(mails) == 2)
    assert [mail[:2] for mail in sorted(mails)] == [
        (address, "Remit: a needs approval for pay") for address in ("bob+remit@example.com", "cy@example.com")
    ]
    assert "SECRET" not in str(mails)

    async with console(runtime, team.url) as sign_in:
        page = await sign_in("cy")
        await page.goto(re.search(r"http://\S+", max(mails)[2])[0])
        await expect(page.get_by_text("SECRET-7")).to_be_visible()
        await page.get_by_role("button", name="Approve", exact=True).click()
        await team.completed(user="bob")
    await all_sent(team)
    assert len(mails) == 2


@pytest.mark.parametrize(
    ("address", "recipient"),
    [
        ("o'brien@example.com", "o'brien@example.com"),
        ("a@müller.example", "a@xn--mller-kva.example"),
        ("jörg@example.com", None),
    ],
)
async def test_a_mail_goes_to_exactly_its_address_or_to_nobody(mails, address, recipient):
    with closing(Service("mail", NotificationSettings(url_env="MAIL_URL"))) as service:
        assert service.reaches(address) == await service.send("Title", "Body", address) == bool(recipient)
    assert [mail[0] for mail in mails] == [recipient] * bool(recipient)


async def test_who_has_lost_the_right_to_decide_is_not_told_later(team, company, mails):
    company(team, MAIL, USERS)
    mails.is_down = True
    await team.here(serve=False)
    serve = await team.serve()
    await team.submit("a", user="bob")
    await eventually(lambda: serve.output.count("will be sent again") >= 2)
    company(team, MAIL, USERS.replace('email = "cy@example.com"', 'email = "cy@example.com"\nread_only = true'))
    assert (await team.remit("users", "apply", "--yes"))[0] == 0
    await asyncio.sleep(1.2)
    mails.is_down = False
    await all_sent(team)
    assert [mail[0] for mail in mails] == ["bob+remit@example.com"]


@pytest.mark.every_server
async def test_notifications_survive_a_crash_and_a_service_that_hangs_delays_nothing(team, company, mails, chat):
    company(team, "", USERS)
    await team.here(serve=False)
    company(team, f'{MAIL}on = ["waiting", "completed", "failed"]\nwho = ["role:staff"]\n{CHAT}', USERS)
    mails.is_down = True
    serve = await team.serve()
    await team.submit("a", id="waits", user="bob")
    await team.submit("a", id="settled", user="bob")
    await eventually(lambda: "will be sent again" in serve.output)
    await team.waiting("settled", "bob")
    await team.request("cancel", "bob", id="settled")
    await serve.stop()
    await (await team.serve()).kill()

    await team.publish("b", {"id": "ends", "objective": "Go."}, "bob")
    await team.publish("b", {"id": "bad", "objective": ""}, "bob")
    mails.is_down = False
    serve = await team.serve()
    await eventually(lambda: len(mails) >= 3 and chat.asked)
    assert not chat.got
    chat.is_up.set()
    await all_sent(team)
    assert {(to, title, body.split()[1]) for to, title, body in mails} == {
        ("bob+remit@example.com", "Remit: a needs approval for pay", "waits"),
        ("bob+remit@example.com", "Remit: b has finished", "ends"),
        ("bob+remit@example.com", "Remit: b was rejected", "bad"),
    }
    assert {each["message"].split()[1] for each in chat.got} >= {"waits", "bad"}
    assert "secret-path" not in "".join(each.output for each in team.processes)


async def test_content_is_sent_only_if_configured_and_stays_text(team, company, chat):
    company(team, f'{CHAT}content = true\n[console]\nurl = "https://remit.example.com/app/"', USERS)
    question = "Ask <!channel> @here\r\nBcc: x [now](https://example.net) " + "long " * 1000
    team.scripts["b"] = [call(("ask", {"question": question})), say("Done.")]
    chat.is_up.set()
    await team.here()
    await team.submit("b", user="bob")
    (sent,) = await eventually(lambda: chat.got)
    _, link, said = sent["message"].split("\n\n")
    assert (sent["title"], link) == ("Remit: b has a question", "https://remit.example.com/app/#/missions/m?owner=bob")
    assert "channel" in said and len(said) < 1100
    assert not re.search(r"[<>@\[\r]|://", sent["message"].replace(link, ""))


@pytest.mark.parametrize(
    ("table", "url", "cause"),
    [
        ('url_env = "slack://SECRET"', "", "the name of an environment variable"),
        ('url_env = "U"', "", "U is not set"),
        ('url_env = "U"', "nosuch://SECRET", "is not one URL of Apprise"),
        ('url_env = "U"\nwho = ["role:staf"]', "", "did you mean 'role:staff'"),
    ],
)
async def test_a_mistake_is_named_without_the_url(team, company, table, url, cause):
    company(team, f"[notifications.n]\n{table}", USERS)
    code, output, errors = await team.remit("serve", "--http", "127.0.0.1:0", env=team.environment() | {"U": url})
    assert code == 1 and cause in errors and "SECRET" not in output + errors


async def test_check_knows_the_urls_of_the_manual(team, company):
    urls = {
        "mail": "mailtos://remit:password@smtp.example.com?from=remit@example.com&to={email}",
        "slack": "https://hooks.slack.com/services/T0000000/B0000000/abcdefghijklmnopqrstuvwx",
        "teams": "workflows://prod-1.westeurope.logic.azure.com:443/0123456789abcdef/signature",
    }
    company(team, "".join(f'[notifications.{name}]\nurl_env = "{name}"\n' for name in urls), USERS)
    _, output, _ = await team.remit("check", env=team.environment() | urls)
    assert all(re.search(rf"ok +notifications {name} .*nothing was sent", output) for name in urls), output
