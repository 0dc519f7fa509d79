"""moto's server on loopback, standing in for S3, SQS, SNS and EventBridge."""

import os
import socket
import subprocess
import sys
import uuid

import pytest

from tests.support.waiting import eventually


class Aws:
    def __init__(self, url):
        self.url = url
        self._clients = {}

    def client(self, service):
        import boto3

        if service not in self._clients:
            self._clients[service] = boto3.session.Session().client(service, endpoint_url=self.url)
        return self._clients[service]

    def bucket(self):
        """Make a bucket and return its name."""
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client("s3").create_bucket(Bucket=name)
        return name

    def queue(self, **attributes):
        """Make a queue and return its URL."""
        name = f"queue-{uuid.uuid4().hex[:12]}"
        return self.client("sqs").create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def aws():
    """Start the server and point AWS_ENDPOINT_URL at it, for this process and its children."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    before = os.environ["AWS_ENDPOINT_URL"]
    try:
        eventually(lambda: server.poll() is not None or _listening(port), timeout=120)
        assert server.poll() is None, "moto's server did not start"
        os.environ["AWS_ENDPOINT_URL"] = url = f"http://127.0.0.1:{port}"
        yield Aws(url)
    finally:
        os.environ["AWS_ENDPOINT_URL"] = before
        server.kill()
        server.wait()
