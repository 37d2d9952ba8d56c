"""An RQ worker, which forks for each of the shop's jobs."""

import jobs
import worker
from redis import Redis
from rq import Queue, Worker

queue = Queue(worker.QUEUE, connection=Redis.from_url(worker.REDIS_URL, socket_timeout=600))


def run(name, *arguments):
    result = queue.enqueue(f"{jobs.__name__}.{name}", *arguments).latest_result(timeout=120)
    assert result.type == result.Type.SUCCESSFUL, result.exc_string
    return result.return_value


if __name__ == "__main__":
    worker.announce()
    Worker([queue], connection=queue.connection).work(logging_level="WARNING")
