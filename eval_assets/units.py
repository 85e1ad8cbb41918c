"""How amounts of money and time are written, in reports and in the reasons of checks."""

import math


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    places = 2 if usd <= 0 or usd >= 1 else 2 - math.floor(math.log10(usd))
    whole, _, cents = f"{usd:,.{places}f}".partition(".")
    return f"${whole}.{cents.rstrip('0'):0<2}"


def seconds(value: float | None) -> str:
    if value is None:
        return "unknown"
    if value < 0.9995:
        return f"{round(value * 1000, 4):.3g} ms"
    return f"{value:.3g} s" if value < 100 else f"{value:,.0f} s"
