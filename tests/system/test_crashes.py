import pytest

from tests.system import crash

pytestmark = pytest.mark.needs("Orthanc", "redis-server", "ip")


def check(tally):
    print(tally)
    assert (tally.lost, tally.doubled) == (0, 0)
    assert tally.superseded == tally.late > 0


def test_no_study_is_lost_or_doubled_when_each_part_is_killed_once(tmp_path):
    check(crash.run(tmp_path, seed=0, count=20, rounds=1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 11))
def test_no_study_of_200_is_lost_or_doubled_under_random_kills(tmp_path, seed):
    check(crash.run(tmp_path, seed, count=200, rounds=2))
