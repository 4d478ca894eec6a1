from django.db import models


class Order(models.Model):
    email = models.EmailField()
    quantity = models.IntegerField()
    receipt_sent = models.BooleanField(default=False)
