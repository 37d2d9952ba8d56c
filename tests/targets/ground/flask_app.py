"""The shop on Flask, for uWSGI."""

import shop
import uwsgi
from flask import Flask, request

application = Flask(__name__)
uwsgi.post_fork_hook = shop.start


@application.get("/")
def home():
    return "Welcome"


@application.get("/products")
def products():
    return {"products": shop.list_products()}


@application.get("/orders/<int:id>")
def order(id):
    return shop.find_order(shop.plain_query, id)


def faulty_view(fault):
    fault(int(request.args["ms"]))
    return "done"


for name, fault in shop.planted(shop.plain_query).items():
    application.add_url_rule(f"/{name}", name, faulty_view, defaults={"fault": fault})
