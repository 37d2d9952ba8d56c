"""A small web application on Flask and SQLAlchemy, for gunicorn to serve."""

import gzip
import hashlib
from collections import Counter

from flask import Flask, jsonify, render_template, request
from jinja2 import DictLoader
from sqlalchemy import Column, ForeignKey, Integer, String, create_engine, select
from sqlalchemy.orm import Session, declarative_base, relationship

CATALOGUE = """<table>{% for book in books %}
<tr><td><a href="{{ url_for('book_detail', number=book.id) }}">{{ book.title | title }}</a>
<td>{{ book.shelf.name }}<td>{{ "%.2f" | format(book.cents / 100) }}{% endfor %}</table>"""

app = Flask(__name__)
app.jinja_loader = DictLoader({"catalogue.html": CATALOGUE})
Model = declarative_base()


class Shelf(Model):
    __tablename__ = "shelves"
    id = Column(Integer, primary_key=True)
    name = Column(String)


class Book(Model):
    __tablename__ = "books"
    id = Column(Integer, primary_key=True)
    title = Column(String)
    cents = Column(Integer)
    shelf_id = Column(ForeignKey("shelves.id"))
    shelf = relationship(Shelf)

    def as_dict(self):
        return {"id": self.id, "title": self.title, "shelf": self.shelf.name}


def stock(url):
    """The application, with its books in the database at `url`."""
    app.engine = create_engine(url)
    Model.metadata.create_all(app.engine)
    with Session(app.engine) as session, session.begin():
        shelves = [Shelf(name=f"shelf {i}") for i in range(12)]
        for i in range(300):
            session.add(Book(title=f"volume {i} of 300", cents=499 + i, shelf=shelves[i % 12]))
    app.engine.dispose()
    return app


def similarity(query, title):
    wanted = Counter(query[i : i + 2] for i in range(len(query)))
    present = Counter(title[i : i + 2] for i in range(len(title)))
    shared = sum((wanted & present).values())
    return shared / len(title)


@app.get("/")
def catalogue():
    with Session(app.engine) as session:
        books = session.scalars(select(Book).limit(60)).all()
        return render_template("catalogue.html", books=books)


@app.get("/books/<int:number>")
def book_detail(number):
    with Session(app.engine) as session:
        return jsonify(session.get(Book, number).as_dict())


@app.get("/search")
def search():
    query = request.args["q"]
    with Session(app.engine) as session:
        books = session.scalars(select(Book)).all()
        books.sort(key=lambda book: similarity(query, book.title), reverse=True)
        return jsonify([book.as_dict() for book in books[:5]])


@app.after_request
def compress(response):
    response.data = gzip.compress(response.data)
    response.headers["Content-Encoding"] = "gzip"
    response.set_etag(hashlib.sha256(response.data).hexdigest())
    return response
