import logging

import pytest

from engine.terms import Modality
from node.broker import Broker, celery_app, queue_name
from node.settings import Settings
from node.spool import Spool
from tests.system.programs import Redis


@pytest.mark.needs("redis-server")
def test_a_worker_that_loses_redis_just_as_it_takes_a_job_can_take_another(tmp_path):
    Spool(tmp_path / "data").create()
    with Redis(tmp_path / "redis") as redis:
        settings = Settings(data=tmp_path / "data", broker=redis.url)
        Broker(settings).send(Modality.MRI, "job")
        channel = celery_app(settings).connection_for_read().default_channel
        channel.basic_qos(prefetch_count=1)
        message = channel.basic_get(queue_name(Modality.MRI))
        assert not channel.qos.can_consume()
    message.ack_log_error(logging.getLogger(), Exception)  # as Celery does
    assert channel.qos.can_consume()
