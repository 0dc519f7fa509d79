from tests.flow.served import check_served


def test_a_dag_goes_through_a_restart_a_failure_and_a_retry(project):
    check_served(project)
