"""Run attempts on a Dask cluster.

Dask reruns tasks on its own, cannot stop one, and takes minutes to notice a frozen worker. So it
only carries work: each Dask worker gets a *station*, with warm workers like the local ones, and
the executor decides which station runs what.

- A task holds a ticket for one station, where it is claimed before user code runs. A rerun on
  that station waits for the first result; anywhere else the ticket is worthless.
- A station works under a lease that the executor's beats renew. A beat extends it from a reading
  of the station's own clock that an earlier answer carried, so neither a delayed message nor a
  difference between clocks can make it last longer than the executor believes.
- Results come back through the task, which is quick, and in the answer to a beat, which is sure.
"""

from headwater.execute.dask.executor import DaskExecutor

__all__ = ["DaskExecutor"]
