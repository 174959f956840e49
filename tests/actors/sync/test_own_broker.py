import pytest

from remit.broker.connection.address import ServerAddress, find_server
from remit.broker.home import Home
from remit.broker.sync.device_config import DeviceConfig, write_link


@pytest.mark.parametrize("variable", ["NATS_URL", "NATS_CONTEXT"])
def test_a_devices_commands_stay_off_the_server_that_the_shell_names(tmp_path, monkeypatch, variable):
    home, server = Home(tmp_path / "home"), ServerAddress(("nats://server",))
    (context := tmp_path / "ann.json").write_text('{"url": "nats://server"}')
    monkeypatch.setenv(variable, "nats://server" if variable == "NATS_URL" else str(context))
    assert find_server(home) == server
    write_link(home, DeviceConfig(1, "ann", "laptop", server))
    assert find_server(home) is None
