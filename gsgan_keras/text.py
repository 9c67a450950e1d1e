"""From a file's bytes to its text."""

import codecs

from gsgan_keras.errors import UserError

_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32", codecs.BOM_UTF8: "utf-8-sig"}
_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


def decoded(title: str, contents: bytes, encoding: str | None = None) -> str:
    """In the encoding that a byte-order mark names; or else in `encoding`, which is UTF-8 by default."""
    if contents.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{title} is a workbook, not a text file. Save the table as CSV.")
    encoding = next((name for mark, name in _MARKS.items() if contents.startswith(mark)), encoding or "utf-8")
    try:
        if "\0" not in (text := contents.decode(encoding)):
            return text.lstrip("\ufeff").rstrip("\x1a")
        cause = "it has zero bytes, as UTF-16 does"
    except LookupError:
        raise UserError(
            f"There is no `encoding={encoding!r}`. Try cp1252, shift_jis, gbk or utf-16-le."
        ) from None
    except UnicodeError as error:
        cause = f"see byte {getattr(error, 'start', 0):,}"
    raise UserError(
        f"The encoding of {title} is not {encoding.upper()} ({cause}). Save it as CSV UTF-8, or name its encoding, "
        "such as `encoding='cp1252'` for Windows in Western Europe and the Americas."
    )
