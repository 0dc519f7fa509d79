"""Ask things of a running server by its API, which costs far less than a command."""

from headwater.execute.store import Store


def start(server, job):
    answer = server.post("/api/v1/trigger", {"job": job})
    assert answer.is_success, answer.text
    return answer.json()["id"]


def finish(project, server, request):
    """Return the run of a request once that has ended."""
    server.until(lambda: not project.ledger.request(request).live)
    return project.ledger.runs(request=request)[0]


def value(project, asset):
    return Store(str(project.home / "store")).get(project.ledger.updates(asset)[0].value)


def build(project, server, job):
    """Run a job, and return the value that it made."""
    run = finish(project, server, start(server, job))
    assert run.state == "succeeded", run.error
    return value(project, job)


def reload(server, name=None, **more):
    """Return the error, or None."""
    answer = server.post("/api/v1/reload", {"project": name, **more})
    return None if answer.is_success else answer.text


def listed(server):
    return {each["name"]: each for each in server.get("/api/v1/projects").json()}


def states(server):
    return {name: each["state"] for name, each in listed(server).items()}
