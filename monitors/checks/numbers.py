"""Reads and prints what warehouses measure. As decimals, so that limits are exactly inclusive."""

from decimal import Decimal, InvalidOperation
from typing import Any

from monitors.warehouses.engine import Rows, WarehouseError


class NotANumberError(WarehouseError):
    """Its message quotes the value."""


def number(value: Any) -> Decimal | None:
    """None for NULL, which is not 0, and for NaN."""
    try:
        exact = None if value is None else Decimal(int(value) if isinstance(value, bool) else str(value))
    except InvalidOperation:
        raise NotANumberError(f"{str(value)[:60]!r} is not a number") from None
    return None if exact is None or exact.is_nan() else exact


def single_number(rows: Rows, what: str) -> Decimal | None:
    if len(rows) > 1 or (rows and len(rows[0]) != 1):
        raise WarehouseError(f"{what} must return one row with one number; aggregate it")
    return number(rows[0][0]) if rows else None


def exactly(limit: float) -> Decimal:
    """As it was written: the float nearest to 0.001 is a little more than that."""
    return Decimal(str(limit))


def plain(value: Decimal | float) -> str:
    return f"{value:.3g}" if 0 < abs(float(value)) < 1e-4 else f"{value:,.6f}".rstrip("0").rstrip(".")


def percent(share: Decimal | float) -> str:
    """With enough digits that almost all never reads as all."""
    scaled = float(share) * 100
    if scaled >= 1000:
        return f"{scaled:,.0f}%"
    texts = (f"{Decimal(f'{scaled:.{digits}g}'):f}" for digits in range(4, 18))
    return next(text for text in texts if text != "100" or scaled == 100) + "%"
