"""The real dbt, forked from a process that has imported it: importing is most of a start.

Run by dbt's Python as `warm.py serve SOCKET`, and in dbt's place as `warm.py SOCKET ARGUMENT...`.
"""

import json
import os
import socket
import sys


def serve(address):
    import gc
    import signal

    gc.disable()
    import dbt.adapters.duckdb
    import dbt.task.build  # noqa: F401
    from dbt.cli.main import cli

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        connection = listener.accept()[0]
        if os.fork():
            connection.close()
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        (output,) = socket.recv_fds(connection, 1, 1)[1]
        folder, variables, sys.argv[1:] = json.loads(connection.makefile().readline())
        os.dup2(output, 1)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        try:
            cli()
        except SystemExit as end:
            sys.stdout.flush()
            connection.sendall(bytes([end.code or 0]))
        finally:
            os._exit(0)


def call(address, *arguments):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b"."], [1])
    connection.sendall(json.dumps([os.getcwd(), dict(os.environ), arguments]).encode() + b"\n")
    sys.exit(connection.makefile("rb").read()[0])


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1] == "serve" else call(*sys.argv[1:])
