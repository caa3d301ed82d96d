import pytest

from bot.errors import TemporaryError
from bot.jobs.lease import Lease


def test_a_lapse_ends_running_jobs_right_to_write_and_delays_judging_others():
    now = 100.0
    lease = Lease(lambda: now)
    lease.renew(lambda: None)
    older_job = lease.guard()
    older_job()
    assert lease.may_judge_others

    now += 60
    lease.renew(lambda: None)
    with pytest.raises(TemporaryError):
        older_job()
    lease.guard()()
    assert not lease.may_judge_others

    for _ in range(10):
        now += 1
        lease.renew(lambda: None)
    assert lease.may_judge_others
