from tests.support.backfilling import assert_a_backfill_owns_its_consumers


def test_a_backfill_owns_its_consumers(project, on_each_database):
    assert_a_backfill_owns_its_consumers(project)
