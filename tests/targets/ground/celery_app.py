"""The shop's jobs as Celery tasks."""

import jobs
import shop
import worker
from celery import Celery, signals

app = Celery("shop", broker=worker.REDIS_URL, backend=worker.REDIS_URL)
app.conf.update(
    task_default_queue=worker.QUEUE,
    control_exchange=worker.QUEUE,
    broker_connection_retry_on_startup=True,
    worker_proc_alive_timeout=60,
)

for name, job in jobs.JOBS.items():
    app.task(job, name=f"jobs.{name}")


@signals.worker_process_init.connect
def start_child(**_):
    shop.start()


def run(name, *arguments):
    return app.send_task(f"jobs.{name}", arguments).get()
