"""The shop as jobs: a plain function for each, which RQ calls as it is and Celery wraps."""

import shop

PLANTED = shop.planted(shop.plain_query)


def home():
    return "Welcome"


def products():
    return {"products": shop.list_products()}


def orders(id):
    return shop.find_order(shop.plain_query, id)


def faulty_job(fault):
    def job(ms):
        fault(ms)

    return job


JOBS = {"home": home, "products": products, "orders": orders}
JOBS.update({name: faulty_job(fault) for name, fault in PLANTED.items()})

# RQ finds a job's function by its module and name.
globals().update(JOBS)
