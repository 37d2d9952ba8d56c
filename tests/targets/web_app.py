"""A Flask application with a database, a template and an API, for gunicorn to serve."""

import sqlite3
import threading

from flask import Flask, jsonify, request

app = Flask(__name__)
local = threading.local()

PAGE = app.jinja_env.from_string(
    "<ul>{% for book in books %}<li>{{ book.title | title }}: {{ book.cents }}{% endfor %}</ul>"
)


def database():
    if not hasattr(local, "connection"):
        local.connection = sqlite3.connect(":memory:")
        local.connection.execute("create table books (title, cents)")
        books = [(f"volume {n * 7919 % 1000} of the atlas", 500 + n) for n in range(1000)]
        local.connection.executemany("insert into books values (?, ?)", books)
    return local.connection


def fetch_books(limit):
    rows = database().execute("select * from books order by title limit ?", [limit]).fetchall()
    return [{"title": title, "cents": cents} for title, cents in rows]


def edit_distance(left, right):
    row = list(range(len(right) + 1))
    for i, a in enumerate(left, 1):
        diagonal, row[0] = row[0], i
        for j, b in enumerate(right, 1):
            diagonal, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, diagonal + (a != b))
    return row[-1]


@app.get("/")
def index():
    return PAGE.render(books=fetch_books(200))


@app.get("/api/books")
def list_books():
    return jsonify(fetch_books(500))


@app.get("/search")
def search():
    wanted = request.args["q"]
    return jsonify(min(fetch_books(40), key=lambda book: edit_distance(wanted, book["title"])))
