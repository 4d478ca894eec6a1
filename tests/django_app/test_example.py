"""examples/django_shop, from an empty database to the console."""

import socket

import httpx

from tests.django_app.conftest import eventually


def test_a_view_enqueues_a_worker_runs_it_and_the_console_shows_it(empty_dsn, open_project):
    shop = open_project(empty_dsn, "examples/django_shop")
    shop.manage("migrate")
    assert "No changes" in shop.manage("makemigrations", "--check")
    assert "Ran 2 tests" in shop.manage("test")

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    shop.start("runserver", "--noreload", address, ready="Starting .*server")
    shop.start("runnerq", "worker", ready="serving .*send_receipt")
    console = shop.start("runnerq", "console", "--port", "0", ready=r"is at (\S+)")[1]

    def order(quantity):
        form = {"email": "ada@example.com", "quantity": quantity}
        return httpx.post(f"http://{address}/orders/", data=form)

    assert order(99).status_code == 409
    assert shop.value("SELECT count(*) FROM runnerq.activities") == 0
    receipt = order(2).json()["receipt"]
    eventually(lambda: shop.value("SELECT status = 'completed' FROM runnerq.activities"))
    assert shop.value("SELECT receipt_sent FROM shop_order")
    page = httpx.get(f"{console.rstrip('/')}/activities/{receipt}", follow_redirects=True).text
    assert "send_receipt" in page
    assert "completed" in page
    assert "send_receipt" in shop.manage("runnerq", "list")
