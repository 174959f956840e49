import aiohttp
import pytest

from remit.base.errors import RemitError
from remit.base.validation import MismatchError
from remit.config.a2a import A2aSettings, check_a2a
from remit.gateway.a2a.outbound import check_webhook_address
from remit.tools.guarded_http import guarded_session, may_reach, refusal_in

PRIVATE = (
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 fe80::1%eth0 fd00::1"
)
WRAPPED = "::ffff:10.1.2.3 64:ff9b::a01:203 2002:a01:203::"


def test_only_public_and_listed_addresses_may_be_reached():
    for address in f"{PRIVATE} {WRAPPED} ::10.1.2.3 fec0::1".split():
        assert (may_reach(address, False), may_reach(address, True)) == (False, True), address
    assert all(may_reach(address, (" 10.0.0.0/8",)) for address in ["10.1.2.3", *WRAPPED.split()])
    assert not may_reach("127.0.0.1", ("10.0.0.0/8",))
    assert all(may_reach(address, False) for address in ("93.184.215.14", "2606:2800:21f::1"))


async def test_a_private_server_is_refused_by_number_and_by_name(site):
    for host in ("127.0.0.1", "localhost"):
        url = f"http://{host}:{site.port}/files/a"
        async with guarded_session(False) as session:
            with pytest.raises(aiohttp.ClientError) as refused:
                await session.get(url)
        assert "allow_private" in refusal_in(refused.value)
        with pytest.raises(RemitError, match="allow_private"):
            await check_webhook_address(url, False)
    assert site.gets == []
    async with guarded_session(("127.0.0.1",)) as session, session.get(url) as response:
        assert await response.text() == "fetched words"


@pytest.mark.parametrize("fields", [{"url": "agents.example"}, {"url": "http://a:b@c"}, {"allow_private": ("lan",)}])
def test_unusable_settings_are_named(fields):
    with pytest.raises(MismatchError, match=rf"a2a\.{next(iter(fields))}"):
        check_a2a(A2aSettings(**fields))
