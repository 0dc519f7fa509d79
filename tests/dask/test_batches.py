from tests.batches.served import DEFINITIONS, crash_in_mid_call


def test_members_are_recorded_in_mid_call_and_a_crash_touches_only_the_rest(project, cluster):
    project.write(DEFINITIONS)
    last = crash_in_mid_call(project, project.serve("--executor", cluster.url))[-1]
    assert "for 7 days" in project.run("runs", "logs", last["id"]).stdout
