from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_POST

from runnerq.django import client
from shop.activities import send_receipt
from shop.models import Order

IN_STOCK = 10


@require_POST
def place_order(request: HttpRequest) -> JsonResponse:
    with transaction.atomic():
        order = Order.objects.create(
            email=request.POST["email"], quantity=int(request.POST["quantity"])
        )
        receipt = client.submit(send_receipt, order.id)
        if order.quantity > IN_STOCK:
            transaction.set_rollback(True)  # the receipt goes with the order
            return JsonResponse({"error": "out of stock"}, status=409)
    return JsonResponse({"order": order.id, "receipt": receipt.id}, status=201)
