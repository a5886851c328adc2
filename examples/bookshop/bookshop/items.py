from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Book:
    title: str
    shelf: str
    price: Decimal | None = None
