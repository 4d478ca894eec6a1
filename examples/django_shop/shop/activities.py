from django.core.mail import send_mail

from runnerq import ActivityContext, activity
from shop.models import Order


@activity
def send_receipt(ctx: ActivityContext, order_id: int) -> None:
    order = Order.objects.get(id=order_id)
    send_mail(f"Order {order.id}", "Thank you.", "shop@example.com", [order.email])
    Order.objects.filter(id=order_id).update(receipt_sent=True)
