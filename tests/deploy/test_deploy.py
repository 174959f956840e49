"""The files of deploy/, copied and then used as the manual says."""

import contextlib
import json
import os
import random
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import yaml
from support.shell import blocks as blocks_of

from remit.broker.server.logins import jetstream_setting
from remit.gateway.http import health
from remit.telemetry import metrics

pytestmark = pytest.mark.deploy

ROOT = Path(__file__).parents[2]
REMIT = Path(sys.executable).with_name("remit")
DECLARED = {it.name for module in (metrics, health) for it in vars(module).values() if type(it) is metrics.Metric}


@pytest.fixture
def deploy(tmp_path):
    return shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))


@pytest.fixture
def start(tmp_path):
    started = {}

    def start(name, *command, cwd, env):
        with (tmp_path / f"{name}.log").open("w") as log:
            started[name] = subprocess.Popen(command, cwd=cwd, env=os.environ | env, stdout=log, stderr=log)
        return started[name]

    yield start
    for name, process in started.items():
        process.kill()
        process.wait()
        print(f"--- {name}\n{(tmp_path / f'{name}.log').read_text()[-1500:]}")


def run(*command, env=None, cwd=None, code=0):
    done = subprocess.run(
        command, check=False, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=60
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def until(check):
    deadline = time.monotonic() + 40
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.HTTPError):
            if value := check():
                return value
        time.sleep(0.2)
    pytest.fail("still false after 40 s")


def get(url, **params):
    return httpx.get(f"http://{url}", params=params, trust_env=False, verify=False).raise_for_status()


def variables(file):
    return dict(line.split("=", 1) for line in shlex.split(file.read_text()))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return f"127.0.0.1:{held.getsockname()[1]}"


def start_node(start, folder, configuration, *flags, **overrides):
    env = variables(folder / "node.env") | {"NODE_STORE": f'"{folder}/store"'} | overrides
    return start(folder.name, os.environ["REMIT_NATS_SERVER"], "--config", configuration, *flags, cwd=folder, env=env)


def start_remit(start, deploy, role, **more):
    login, address = deploy / "secrets/login", free_address()
    env = {"NATS_CONTEXT": f"{login}/service.json", "NATS_CA": f"{login}/ca.pem", "REMIT_HOME": f"{deploy}/{role}"}
    env |= variables(deploy / "secrets/remit.env") | more
    process = start(role, REMIT, role, "--http", address, cwd=deploy / "team", env=env)
    until(lambda: process.poll() is not None or get(f"{address}/readyz"))
    assert process.poll() is None
    return process, address


def mission(deploy, code=0, **more):
    env = {"NATS_CONTEXT": f"{deploy}/secrets/accounts/users/me.json", "NATS_CA": f"{deploy}/secrets/ca.pem"}
    return run(REMIT, "run", "assistant", "Does it work?", env=env | more, cwd=deploy, code=code)


def test_a_cluster_with_tls_finishes_missions_and_prometheus_watches_it(deploy, start):
    # The ports are the shipped ones, so each node gets a loopback address of its own.
    network = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
    hosts = [f"{network}.{n}" for n in (1, 2, 3)]
    run(deploy / "prepare", *hosts)
    nodes = [start_node(start, deploy / f"secrets/nats-{n}", "cluster.conf", "-m", "8222") for n in (1, 2, 3)]
    for host in hosts:
        until(lambda host=host: get(f"{host}:8222/jsz").json().get("meta_cluster", {}).get("leader"))
        server = get(f"{host}:8222/varz").json()
        assert server["tls_required"] and server["auth_required"] and server["jetstream"]["config"]["sync_always"]
        assert server["cluster"]["tls_required"] and server["cluster"]["tls_verify"]

    _, serve = start_remit(start, deploy, "serve")
    worker_process, worker = start_remit(start, deploy, "worker")
    targets = [{"labels": {"role": role}, "targets": [at]} for role, at in (("serve", serve), ("worker", worker))]
    (deploy / "prometheus/targets.yml").write_text(json.dumps(targets))
    assert "SUCCESS" in run("promtool", "check", "config", deploy / "prometheus/prometheus.yml")
    api = free_address()
    flags = ("--config.file=prometheus/prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={api}")
    start("prometheus", "prometheus", *flags, cwd=deploy, env={})

    def query(expression):
        return get(f"{api}/api/v1/query", query=expression.replace("$__rate_interval", "1m")).json()["data"]["result"]

    assert "The deployment works" in mission(deploy)
    assert "not trusted" in mission(deploy, code=1, NATS_CA="")
    (account,) = get(f"{hosts[0]}:8222/jsz", streams=1, config=1).json()["account_details"]
    assert account["name"] == "REMIT"
    assert {stream["config"]["num_replicas"] for stream in account["stream_detail"]} == {3}
    blocks = list(deploy.glob("secrets/nats-*/store/**/*.blk"))
    assert blocks and not any(b"assistant" in block.read_bytes() for block in blocks)

    until(lambda: len(query("remit_broker_up == 1")) == 2 and query("rate(remit_tasks_ended_total[1m])"))
    panels = json.loads((deploy / "grafana/dashboards/remit.json").read_text())["panels"]
    charts = [target["expr"] for panel in panels for target in panel["targets"] if "expr" in target]
    (group,) = yaml.safe_load((deploy / "prometheus/alerts.yml").read_text())["groups"]
    alerts = [rule["expr"] for rule in group["rules"]]
    assert set(re.findall(r"remit_\w+", " ".join(charts))) == DECLARED
    assert set(re.findall(r"remit_\w+", " ".join(alerts))) <= DECLARED
    # This team does not search.
    assert [chart for chart in charts if not query(chart)] == [chart for chart in charts if "search_errors" in chart]
    assert [alert for alert in alerts if query(alert)] == []

    with (deploy / "team/remit.toml").open("a") as file:
        file.write('[users.ann]\nagents = ["*"]\ntools = ["*"]\n')
    run("bash", "-ec", next(b for b in blocks_of("docs/operations/deployment.md") if "users apply" in b), cwd=deploy)
    for node in nodes:
        node.send_signal(signal.SIGHUP)
    assert "The deployment works" in mission(deploy, NATS_CONTEXT=f"{deploy}/secrets/accounts/users/ann.json")

    def leaders():
        state = get(f"{hosts[1]}:8222/jsz", streams=1).json()
        groups = [state["meta_cluster"], *(it["cluster"] for it in state["account_details"][0]["stream_detail"])]
        return {group.get("leader") for group in groups}

    nodes[0].kill()
    until(lambda: leaders() <= {"nats-2", "nats-3"})
    assert "The deployment works" in mission(deploy)

    def raised():
        return {alert["labels"]["alertname"] for alert in get(f"{api}/api/v1/alerts").json()["data"]["alerts"]}

    worker_process.kill()
    until(lambda: {"RemitProcessDown", "RemitNoWorker"} <= raised())


def test_the_single_node_of_the_stack_finishes_a_mission(deploy, start):
    run(deploy / "prepare")
    address, monitor = free_address(), free_address()
    flags = ("--port", address.partition(":")[2], "--http_port", monitor.partition(":")[2])
    start_node(start, deploy / "secrets/nats", "single.conf", *flags, NODE_HOST='"127.0.0.1"')
    until(lambda: get(f"{monitor}/healthz"))
    with socket.create_connection(("127.0.0.1", int(flags[1]))) as link:
        link.recv(4096)
        trust = ssl.create_default_context(cafile=deploy / "secrets/ca.pem")
        trust.verify_flags |= ssl.VERIFY_X509_STRICT
        trust.wrap_socket(link, server_hostname="nats").close()
    for role in ("serve", "worker"):
        start_remit(start, deploy, role, NATS_URL=f"tls://{address}")
    assert "The deployment works" in mission(deploy, NATS_URL=f"tls://{address}")


def test_prepare_keeps_secrets_and_compose_publishes_only_on_loopback(deploy):
    def secrets():
        # The accounts' hashes are salted anew.
        files = (file for file in deploy.glob("secrets/**/*") if file.is_file() and file.name != "accounts.conf")
        return {file: file.read_bytes() for file in files}

    assert "three hosts" in run(deploy / "prepare", "a", code=1)
    assert "must differ" in run(deploy / "prepare", "a", "b", "A", code=1)
    assert "not a host name" in run(deploy / "prepare", "a", "b", "c:4222", code=1)
    run(deploy / "prepare")
    before = secrets()
    run(deploy / "prepare")
    assert secrets() == before
    assert (deploy / "secrets").stat().st_mode & 0o777 == 0o700

    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    services = json.loads(run(*compose, "--profile", "*", "config", "--format", "json", cwd=deploy))["services"]
    published = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())}
    assert published == {(name, "127.0.0.1") for name in ("nats", "serve", "grafana")}
    assert re.fullmatch('"[0-9a-f]{64}"', services["nats"]["environment"]["NODE_STORE_KEY"])
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"])
        assert all(Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind")
    groups = yaml.safe_load((deploy / "prometheus/targets.yml").read_text())
    scraped = {target.partition(":")[0] for group in groups for target in group["targets"]}
    assert scraped == {name for name, service in services.items() if "build" in service}


def test_systemd_accepts_the_units(deploy):
    for unit in (units := list(deploy.glob("systemd/*.service"))):
        text = unit.read_text().replace("/opt/remit/bin/remit", str(REMIT))
        unit.write_text(text.replace("/usr/local/bin/nats-server", os.environ["REMIT_NATS_SERVER"]))
    # An unknown key is only a warning.
    assert len(units) == 3 and run("systemd-analyze", "verify", *units) == ""


def test_the_files_keep_up_with_the_product():
    for setting in jetstream_setting("", "", None).splitlines()[3:]:
        assert setting in (ROOT / "deploy/nats/common.conf").read_text()
    manual = (ROOT / "docs/operations/monitoring.md").read_text()
    assert set(re.findall(r"remit_\w+", manual)) == DECLARED
    assert set(re.findall(r"Remit[A-Z]\w+", manual)) == set(
        re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    )
