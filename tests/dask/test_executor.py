"""On a healthy cluster with values on S3, attempts behave as they do locally."""

import datetime
import ipaddress
import socket

import dask
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from headwater.execute.dask import executor
from headwater.execute.host import Host
from headwater.model.errors import HeadwaterError, UsageError
from headwater.model.work import Input
from tests.dask.jobs import JOBS, LIGHT_JOBS
from tests.support.dask import Cluster
from tests.support.executors import Rig, alive, write_definitions
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def rig(cluster, aws, tmp_path_factory):
    store_url = f"s3://{aws.bucket()}/headwater"
    with Rig(tmp_path_factory.mktemp("jobs"), JOBS, url=cluster.url, store_url=store_url) as rig:
        eventually(lambda: rig.usable_slots() == 3)
        yield rig


def test_values_pass_between_workers_and_damage_is_named(rig):
    made = rig.run("table")
    stored = made.outputs[0].value
    fields = {"inputs": {"table": Input("table", {"": stored})}, "requires": (("gpu", 1),)}
    used = rig.run("total", **fields)
    assert (rig.value(used), used.worker) == (3, "gpu")
    assert {file.path: file.size for file in rig.store.list_values()}[stored.path] == stored.size
    rig.store.delete_values([stored.path])
    assert rig.run("total", **fields).damaged == ("table", "")


def test_logs_are_live_and_whole_by_the_time_of_the_result(rig):
    attempt = rig.start("waits", params={"name": "logs"})
    eventually(lambda: rig.log(attempt) == "waiting\n")
    rig.release("logs-go")
    assert rig.result(attempt).outcome == "succeeded"
    assert rig.log(attempt) == "waiting\ndone\n"
    assert rig.store.delete_logs(attempt) == 13


def test_cancel_timeout_and_crash(rig):
    attempt = rig.start("waits", params={"name": "cancel"})
    processes = rig.told("cancel") + rig.told("cancel-child")
    rig.executor.stop(attempt)
    assert rig.result(attempt).outcome == "cancelled"
    assert not any(map(alive, processes))
    assert rig.run("waits", params={"name": "slow"}, timeout_seconds=0.2).failure.kind == "timeout"
    assert "SIGKILL" in rig.run("crash").failure.message


def test_a_cancel_may_overtake_its_task(rig):
    for _ in range(10):
        attempt = rig.start("waits", params={"name": "overtaken"})
        rig.executor.stop(attempt)
        assert rig.result(attempt).outcome == "cancelled"


def test_lineage_comes_back(rig):
    (rig.folder / "prices.csv").write_text("1")
    assert [finding.asset for finding in rig.run("undeclared").observation.findings] == ["prices"]


def test_requirements_are_counted(rig):
    assert {w.name: w.provides for w in rig.workforce.workers} == {"gpu": {"gpu": 1}, "plain": {}}
    first = rig.start("waits", params={"name": "gpu"}, requires=(("gpu", 1),))
    rig.told("gpu")
    second = rig.start("version", requires=(("gpu", 1),))
    assert rig.run("version").outcome == "succeeded"
    assert second not in rig.results
    rig.release("gpu-go")
    assert rig.result(first).worker == rig.result(second).worker == "gpu"
    assert rig.run("version", requires=(("tpu", 1),)).outcome == "lost"


def test_reload_other_code_and_close(cluster, tmp_path):
    with Rig(tmp_path, LIGHT_JOBS, url=cluster.url) as rig:
        eventually(lambda: rig.usable_slots() == 3)
        old = rig.start("waits", params={"name": "old"})
        processes = rig.told("old") + rig.told("old-child")
        rig.reload(LIGHT_JOBS.replace("first", "second"))
        assert rig.value(rig.run("version")) == "second"

        # The scheduler loads a third version, while the workers find a fourth.
        host = Host(write_definitions(tmp_path, LIGHT_JOBS.replace("first", "third")))
        host.wait()
        write_definitions(tmp_path, LIGHT_JOBS.replace("first", "fourth"))
        rig.executor.reload(host)
        assert rig.run("version").outcome == "lost"
        assert ["definitions differ" in problem for problem in rig.problems()] == [True, True]
        write_definitions(tmp_path, LIGHT_JOBS.replace("first", "third"))
        eventually(rig.usable_slots)
        assert rig.value(rig.run("version")) == "third"
        assert old not in rig.results
    assert rig.results[old].outcome == "lost"
    assert not any(map(alive, processes))


@pytest.mark.parametrize("url", ["ray://127.0.0.1:1", "dask://", "dask://127.0.0.1:x", "dask"])
def test_a_bad_address_is_refused(tmp_path, url):
    with pytest.raises(UsageError, match="dask://host:port"):
        Rig(tmp_path, LIGHT_JOBS, url=url)


def test_a_scheduler_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(HeadwaterError, match=f"{place} cannot be reached"):
            Rig(tmp_path, LIGHT_JOBS, url=f"dask://{place}")


def certificate(path):
    """Write a key with a certificate that is its own authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(host, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + signed.public_bytes(pem))
    return str(path)


def test_tls(tmp_path):
    pem = certificate(tmp_path / "tls.pem")
    with Cluster(tmp_path, ["--tls-ca-file", pem, "--tls-cert", pem]) as cluster:
        cluster.add_worker("secure", threads=1)
        with pytest.raises(HeadwaterError, match="DASK_DISTRIBUTED__COMM__TLS__CA_FILE"):
            Rig(tmp_path, LIGHT_JOBS, url=cluster.url)
        settings = {"distributed.comm.tls.ca-file": pem, "distributed.comm.tls.client.cert": pem}
        with dask.config.set(settings), Rig(tmp_path, LIGHT_JOBS, url=cluster.url) as rig:
            eventually(rig.usable_slots)
            assert rig.value(rig.run("version")) == "first"
