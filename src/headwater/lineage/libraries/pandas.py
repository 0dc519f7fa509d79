"""pandas: the formats that it may open in native code. The rest go through `open` or fsspec."""

from types import ModuleType

from headwater.lineage.wrapping import source, wrap


def patch(pandas: ModuleType) -> None:
    names = ("path", "path_or_buf")
    wrap(pandas, "read_parquet read_feather read_orc read_hdf", source("read", 0, *names))
    for owner in pandas.DataFrame.__mro__:
        wrap(owner, "to_parquet to_feather to_orc to_hdf", source("write", 1, *names))
