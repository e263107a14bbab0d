"""Text from a profile or a server, made fit to show."""

import sys

from tb_tpu_profile.model.patterns import regex

# Escape sequences and direction overrides in a name would otherwise act on the terminal.
_CONTROL = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPED = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}  # how Python holds such a name


def encodable(text: str | bytes) -> str:
    """The same as valid Unicode. A file name that is not UTF-8 is shown as Latin-1, which keeps
    such names apart. Other bytes that are not, and halves of surrogate pairs, are replaced."""
    if isinstance(text, bytes):
        return text.decode(errors="replace")
    return text if text.isascii() else text.translate(_ESCAPED).encode(errors="replace").decode()


def printable(text: str) -> str:
    if text.replace("\n", "").isprintable():
        return text
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shortened(text: str, length: int) -> str:
    left_out = len(text) - length
    return text if left_out <= 0 else f"{text[:length]}… ({left_out:,} more characters)"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
