"""`materialize`: build once, in this process, with no ledger and no store."""

from collections.abc import Mapping
from typing import Any

from headwater.define.building import build
from headwater.define.params import plain
from headwater.project import environment
from headwater.project.loading import Given, take


def materialize(
    objects: Given,
    partition: object = None,
    inputs: Mapping[str, Any] | None = None,
    resources: Mapping[str, Any] | None = None,
    params: object = None,
    *,
    runtime: str | None = None,
) -> dict[str, Any]:
    """Run these jobs, or those in a file or folder, in order, and return the values by name.

    `partition` is built for the last partitioned jobs, and upstream whichever partitions they
    read; an asset built for several gives `{key: value}`. `inputs` stand in for assets.
    """
    given = dict(params or {}) if isinstance(params, Mapping | None) else plain(params)
    with environment.temporary():
        definitions = take(objects, runtime, resources or (), inputs or ())
        return build(definitions, partition, inputs or {}, resources, given)
