"""Two small HTTP servers that stand beside the one under test, on an inherited socket.

helpers.py FD upstream   answers /MS after so many milliseconds
helpers.py FD MODULE     runs /NAME/ARGUMENT or /NAME?ms=ARGUMENT as a job, by MODULE's run()
"""

import importlib
import json
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer_late(path):
    time.sleep(int(path[1:]) / 1000)


def job_runner(module):
    run = importlib.import_module(module).run
    # Celery connects once for each thread, so the threads are kept.
    threads = ThreadPoolExecutor(32)

    def run_job(path):
        name, argument = re.fullmatch(r"/(\w*)(?:(?:/|\?ms=)(\d+))?", path).groups()
        return threads.submit(run, name or "home", *([int(argument)] if argument else [])).result()

    return run_job


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(answer(self.path)).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


answer = answer_late if sys.argv[2] == "upstream" else job_runner(sys.argv[2])
server = ThreadingHTTPServer(None, Handler, bind_and_activate=False)
server.socket = socket.socket(fileno=int(sys.argv[1]))
server.serve_forever()
