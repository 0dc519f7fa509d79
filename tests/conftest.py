"""Settings for every test: nothing leaves loopback, randomness is seeded, and CI skips nothing."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# Import this fixture nowhere else. Each import would start a server of its own, while a process
# has one AWS_ENDPOINT_URL and fsspec keeps its client for the first server that it met.
from tests.support.aws import aws  # noqa: F401

for name in [name for name in os.environ if name.startswith(("HEADWATER_", "AWS_"))]:
    del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # child processes start several times faster
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ALLOW_HTTP="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Each collection would otherwise scan every library that any test imports.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report
