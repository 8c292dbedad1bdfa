"""Bytes in any usual encoding → chunks of text whose lines all end in a line feed."""

import codecs
from collections.abc import Callable, Generator
from contextlib import closing
from typing import BinaryIO

import pyarrow as pa

from ....errors import InputError

OpenBytes = Callable[[], BinaryIO]

BLOCK_BYTES = 4 << 20
MAX_LINE_CHARACTERS = 8_000_000  # 100,000 float64 scores take 2.5 million.

# Windows-1252 is Latin-1 plus printable characters, except for five bytes that it leaves out.
_WESTERN = [bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)]
_OR_WESTERN = "gpu_eval.western"


def _decode_as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _WESTERN[error.object[error.start]], error.start + 1


codecs.register_error(_OR_WESTERN, _decode_as_western)


def text_chunks(open_bytes: OpenBytes, name: str) -> Generator[str, None, None]:
    """Decode the file. The last chunk ends in a line feed even if the file does not."""
    try:
        with closing(open_bytes()) as stream:
            data = stream.read(BLOCK_BYTES)
            decoder = _decoder(data)
            held = ""
            while data:
                text = held + decoder.decode(data)
                if "\0" in text:
                    raise InputError(f"{name} holds NUL bytes, so it is not text. Save it as CSV.")
                # A chunk may end in the middle of a line ending or of an escaped quote.
                end = len(text) - text.endswith(("\r", "\\")) - text.endswith("\r\r")
                held = text[end:]
                yield _tidy(text[:end])
                data = stream.read(BLOCK_BYTES)
            yield _tidy(held + decoder.decode(b"", final=True)) + "\n"
    except UnicodeError as error:
        raise InputError(f"{name} is damaged UTF-16 or UTF-32. Save it again as UTF-8.") from error
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot read {name}: {error}. Check that the file is whole.") from error


def line_too_long(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line:,} is longer than {MAX_LINE_CHARACTERS:,} characters. "
        "Check that the file is CSV or TSV, or save it as Parquet."
    )


def _decoder(start: bytes) -> codecs.IncrementalDecoder:
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        first = start[:4].decode(encoding, "ignore")[:1]
        if first == "\ufeff" or "\0" < first < "\x7f":
            return codecs.getincrementaldecoder(encoding)()
    # Falling back byte by byte reads a value the same wherever it stands in the file.
    return codecs.getincrementaldecoder("utf-8")(_OR_WESTERN)


def _tidy(text: str) -> str:
    if "\r" in text:
        # Python's csv module ends lines in \r\r\n on Windows unless told otherwise.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\ufeff", "")
