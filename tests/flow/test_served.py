from tests.flow.served import check_served


def test_a_dag_goes_through_a_restart_a_failure_and_a_retry(project):
    def while_waiting():
        why = project.run("why", "load").stdout
        assert "export waits for job <17>" in why and "hunter2" not in why

    def once_failed():
        shown = project.run("runs", "show", 1).stdout
        assert "23 succeeded, 1 failed" in shown and "fetch[22]: Traceback" in shown
        assert project.run("runs", "logs", 1, "--step", "fetch").stdout.count("fetching") == 24
        assert "fetching 22" in project.run("runs", "debug", 1).stdout

    check_served(project, while_waiting=while_waiting, once_failed=once_failed)
