"""One module for each library. Its `patch` is given each of its modules once imported."""
