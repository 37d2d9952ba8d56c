"""The shop on Django with psycopg, for gunicorn."""

import ctypes
import sys

import django
import faults
import shop
import worker
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpResponse, JsonResponse
from django.urls import path

DATABASE = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": "127.0.0.1",
    "PORT": worker.DATABASE_PORT,
    "USER": "shop",
    "NAME": "postgres",
}
# A connection belongs to its greenlet, so only a pool, which Django has from 5.1, can keep it.
if "gevent" not in sys.modules:
    DATABASE["CONN_MAX_AGE"] = None
elif django.VERSION >= (5, 1):
    DATABASE["OPTIONS"] = {"pool": {"min_size": 8, "max_size": 16}}

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": DATABASE},
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
    ],
    ROOT_URLCONF=__name__,
    SECRET_KEY="not a secret",
    USE_TZ=True,
)
if worker.TRACED:
    import tracing
    from opentelemetry.instrumentation.django import DjangoInstrumentor

    tracing.start()
    DjangoInstrumentor().instrument()

application = get_wsgi_application()


class Order(models.Model):
    id = models.IntegerField(primary_key=True)
    customer = models.TextField()
    cents = models.IntegerField()

    class Meta:
        app_label = "shop"
        db_table = "orders"


def query(sql, *parameters):
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchone()


def home(request):
    return HttpResponse("Welcome")


def products(request):
    return JsonResponse({"products": shop.list_products()})


def order(request, id):
    found = Order.objects.get(id=id)
    return JsonResponse({"id": id, "customer": found.customer, "cents": found.cents})


def leak(request):
    faults.leak()
    return HttpResponse("kept")


def churn(request):
    faults.churn()
    return HttpResponse("freed")


def blocking_sleep(ms):
    """Sleeps in C, where gevent cannot switch to another greenlet."""
    ctypes.CDLL(None).usleep(ms * 1000)


def faulty_view(request, fault):
    fault(int(request.GET["ms"]))
    return HttpResponse("done")


PLANTED = {**shop.planted(query), "blocking_sleep": blocking_sleep}

urlpatterns = [
    path("", home),
    path("products", products),
    path("orders/<int:id>", order),
    path("leak", leak),
    path("churn", churn),
    *(path(name, faulty_view, {"fault": fault}) for name, fault in PLANTED.items()),
]

shop.start()
