"""The picture of a graph of any size: what is in view, how it is grouped, and where it goes."""
