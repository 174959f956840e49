from remit.broker.connection.address import ServerAddress
from remit.broker.connection.connect import connect
from remit.broker.jetstream.streams import Streams


async def test_subjects_are_listed_beyond_the_first_page_of_the_server(nats_server):
    connection = await connect(ServerAddress.from_url(nats_server.url), name="test", forever=False)
    await connection.open_fast_requests()
    streams, wanted = Streams(connection), {f"s.{n}" for n in range(100_050)}
    await streams.manage("STREAM.CREATE.S", {"name": "S", "subjects": ["s.*", "other"], "storage": "memory"})
    for n, subject in enumerate(wanted):
        await (streams.announce if n % 2000 else streams.store)(subject, b"")
    await streams.store("other", b"")
    assert sorted(await streams.subjects("S", "s.*")) == sorted(wanted)
    assert await streams.subjects("S", "none") == []
    await connection.close()
