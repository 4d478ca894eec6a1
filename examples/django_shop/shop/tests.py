from django.core import mail
from django.test import TestCase

from runnerq.django.testing import drain
from shop.models import Order


class OrderTests(TestCase):
    def test_an_order_gets_its_receipt(self) -> None:
        self.client.post("/orders/", {"email": "ada@example.com", "quantity": 2})
        drain()
        assert mail.outbox[0].to == ["ada@example.com"]
        assert Order.objects.get().receipt_sent

    def test_a_refused_order_gets_none(self) -> None:
        reply = self.client.post("/orders/", {"email": "ada@example.com", "quantity": 99})
        drain()
        assert reply.status_code == 409
        assert not mail.outbox
