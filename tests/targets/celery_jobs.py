"""A Celery application whose worker always has a job."""

import threading
import time

from celery import Celery, signals

app = Celery("celery_jobs")
app.conf.broker_transport_options = {"polling_interval": 0.01}


@app.task
def crunch():
    end = time.process_time() + 0.05
    while time.process_time() < end:
        sum(range(500))


@signals.worker_ready.connect
def start_jobs(**_):
    def feed():
        while True:
            crunch.delay()
            time.sleep(0.1)

    threading.Thread(target=feed, daemon=True).start()
