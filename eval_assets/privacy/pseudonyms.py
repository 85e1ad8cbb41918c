"""Makes the pseudonym for a value. Both are "bare": lower-case letters and digits, with no spacing or punctuation."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count, cycle, islice
from string import ascii_lowercase, digits

import phonenumbers
from stdnum import iban, luhn

EMAIL_PSEUDONYM = re.compile(r"user\.[0-9a-f]{10}@example\.com")

_SHORT = 3
"""Random pseudonyms for values this short would often coincide, and flat 5 would then pass for flat 7."""

_AREA_CODES = (
    "201 202 203 205 206 207 208 209 210 212 213 214 215 216 217 218 219 301 302 303 304 305 307 308 309 310 312 313 "
    "314 315 316 317 318 319 401 402 404 405 406 407 408 409 410 412 413 414 415 417 419 501 502 503 504 505 507 508 "
    "509 510 512 513 515 516 517 518 601 602 603 605 606 607 608 609 610 612 614 615 616 617 618 619 701 702 703 704 "
    "706 707 708 712 713 714 715 716 717 718 719 801 802 803 804 805 806 808 810 812 813 814 815 816 817 818 901 903"
)
# The ranges that NANPA, ARCEP, Ofcom, the Bundesnetzagentur and ACMA keep for fiction, by calling code. x is any digit.
_FICTIONAL = {
    1: [f"{area}55501xx" for area in _AREA_CODES.split()],
    33: [f"{block}xxxx" for block in ("19900", "26191", "35301", "46571", "53649")],
    44: ["2079460xxx", *(f"{area}4960xxx" for area in (113, 114, 116, 117, 118, 121, 131, 141, 151, 161))],
    49: ["3023125xxx", "4066969xxx", "6990009xxx", "8999998xxx", "2214710xxx"],
    61: [f"{area}5550xxxx" for area in (2, 3, 7, 8)],
}


class Pseudonyms:
    """A method for each kind of value. The same key and value always give the same pseudonym."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def _random(self, value: str, length: int, attempt: int = 0) -> bytes:
        seed = hmac.digest(self._key, f"{attempt}:{value}".encode(errors="surrogatepass"), "sha256")
        return hashlib.shake_256(seed).digest(length)

    def _like(self, value: str, keep: int = 0) -> Iterator[str]:
        """Random values of the same shape that share the first `keep` characters.

        Digits stay digits, and letters alternate between consonants and vowels so that they can be pronounced.
        """
        hexadecimal = re.fullmatch(r"(?=.*\d)[0-9a-f]{16,}", value)
        for attempt in count():
            characters = []
            for at, (old, byte) in enumerate(zip(value, self._random(value, len(value), attempt), strict=True)):
                letters = "abcdef" if hexadecimal else ("bdfgklmnprstvz", "aeiou")[at % 2]
                choices = ("0123456789" if at or old == "0" else "123456789") if old.isdigit() else letters
                characters.append(old if at < keep else choices[byte % len(choices)])
            if (new := "".join(characters)) != value:
                yield new

    def text(self, value: str) -> str:
        """For a name, a secret or an id."""
        if len(value) <= _SHORT and re.fullmatch(r"[a-z]?|[0-9a-z]*[0-9][0-9a-z]*", value):
            return "".join(self._next_in_cycle(value[:at], each) for at, each in enumerate(value))
        return next(self._like(value))

    def _next_in_cycle(self, before: str, character: str) -> str:
        """The character that follows in an order which the key decides, so that no two characters get the same one."""
        alphabet = (digits if before else digits[1:]) if character.isdigit() else ascii_lowercase
        order = sorted(alphabet, key=lambda each: self._random(f"{before}:{each}", 8))
        return order[order.index(character) - 1] if character in order else character

    def user(self, user: str) -> str:
        return f"user-{self._random(user, 8).hex()}"

    def email(self, address: str) -> str:
        return f"user.{self._random(address, 5).hex()}@example.com"

    def day(self, day: date) -> date:
        shift = int.from_bytes(self._random(day.isoformat(), 4)) % 365 + 1
        return date.min + timedelta(days=abs((day - date.min).days - shift))

    def birth_date(self, year: int, month: int, day: int) -> tuple[int, int, int]:
        """A date one to three years earlier.

        It is the same whether 04/05 is read as April or as May: swapping the day and the month swaps them here too.
        """
        years, small, large = self._random(f"{year % 100}-{min(month, day)}-{max(month, day)}", 3)

        def moved(number: int) -> int:
            return (number + small % 11) % 12 + 1 if number <= 12 else (number + large) % 16 + 13

        return year - 1 - years % 3, moved(month), moved(day)

    def ip(self, address: str) -> str:
        """An address in a range that is kept for tests (RFC 2544) or for documentation (RFC 3849)."""
        old = ipaddress.ip_address(address)
        network = ipaddress.ip_network("198.18.0.0/15" if old.version == 4 else "2001:db8::/32")
        return str(network[int.from_bytes(self._random(str(old), 12)) % network.num_addresses])

    def national_id(self, number: str) -> str:
        """Nine digits stay well-formed as a social security number."""
        return next(new for new in self._like(number) if not re.fullmatch(r"(?:9..|666|...00|.{5}0000)\d*", new))

    def address_word(self, word: str) -> str:
        """A number stays a number, and an ordinal such as 42nd stays an ordinal."""
        if ordinal := re.fullmatch(r"(\d+)(?:st|nd|rd|th)", word):
            number = self.text(ordinal[1])
            return number + ("th" if number[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1], "th"))
        return self.text(word)

    def card(self, number: str) -> str:
        """A card number of the same brand.

        A mistyped number stays mistyped, since that may be what the case is about.
        """
        return next(new for new in self._like(number, keep=2) if luhn.checksum(new) == luhn.checksum(number))

    def iban(self, number: str) -> str:
        """An IBAN with the same country and start of the bank code. It is valid if the original is."""
        valid = iban.is_valid(number)
        sound = iban.calc_check_digits(number) == number[2:4]
        # Some countries have check digits of their own inside, which one try in a hundred gets right.
        for new in islice(self._like(number, keep=8), 3000):
            check = iban.calc_check_digits(new)
            new = new[:2] + (check if sound else f"{(int(check) + 1) % 97:02}") + new[4:]
            if not valid or iban.is_valid(new):
                break
        return new

    def passport(self, number: str) -> str:
        """With the same ICAO 9303 check digit, so that a machine-readable zone stays as right or wrong as it was."""

        def check(text: str) -> int:
            return sum(int(each, 36) * weight for each, weight in zip(text, cycle((7, 3, 1)))) % 10

        return next((new for new in islice(self._like(number), 500) if check(new) == check(number)), self.text(number))

    def phone(self, national: str, country: int | None) -> str:
        """A national number that reaches nobody. If the country is unknown, a number with the same first digits."""
        if country is None:
            return next(self._like(national, keep=min(3, len(national) // 3)))
        if country not in _FICTIONAL:
            unused = (new for new in islice(self._like(national), 1000) if _is_unused(new, country))
            return next(unused, "0" * len(national))
        ranges = _FICTIONAL[country]
        for attempt in count():
            number = int.from_bytes(self._random(national, 8, attempt))
            block = ranges[number // 10_000 % len(ranges)].rstrip("x")
            if (new := f"{block}{number % 10_000:04}"[: len(ranges[0])]) != national:
                break
        return new


def _is_unused(national: str, country: int) -> bool:
    """Whether neither the number nor any prefix of it is in use.

    An exchange may ignore the digits after a valid number.
    """
    starts = [phonenumbers.parse(f"+{country}{national[:end]}") for end in range(len(national), 3, -1)]
    return not (
        any(map(phonenumbers.is_valid_number, starts))
        or phonenumbers.national_significant_number(starts[0]) != national  # it begins like a trunk or carrier code
        or phonenumbers.connects_to_emergency_number(national, phonenumbers.region_code_for_country_code(country))
    )
