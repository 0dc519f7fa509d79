"""Helper processes: the one way to start them, talk to them and notice that they are stuck.

Most callers need only `helper.Helper`, and `channel.answer` in the process that it starts.
"""
