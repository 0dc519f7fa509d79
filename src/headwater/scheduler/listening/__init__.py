"""The process in which steps that wait for an outside event listen for it, on one event loop."""
