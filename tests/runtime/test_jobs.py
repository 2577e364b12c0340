import time

import pytest

from spkmi.runtime.jobs import Jobs


@pytest.mark.parametrize("count", [1, 2, 7])
def test_jobs_sum_preserves_shard_order(count):
    def delay_first_shards(shard):
        time.sleep(0.02 * (shard % 300 == 0))
        return [shard]

    assert Jobs(count).sum(delay_first_shards, range(700), "test") == list(range(700))
