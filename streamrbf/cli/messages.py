"""Messages for the user, which go to stderr."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    """
    >>> count(0, "gap"), count(1, "gap"), count(1200, "gap")
    ('no gaps', '1 gap', '1,200 gaps')
    """
    return f"{number or 'no':{',' if number else ''}} {noun}{'' if number == 1 else 's'}"
