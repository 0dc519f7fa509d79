import pytest

from tests.support.dask import Cluster
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401


@pytest.fixture(scope="package")
def cluster(aws, tmp_path_factory):
    """Two workers that no test harms. One is under a nanny, as Dask runs them by default."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker("plain", nanny=True, threads=1)
        cluster.add_worker("gpu", "--resources", "gpu=1")
        yield cluster
