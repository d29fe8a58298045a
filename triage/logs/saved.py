"""Reads a log that somebody saved, which may be compressed or in UTF-16."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain

from triage.logs.window import BLOCK_BYTES

_GZIP_MAGIC = b"\x1f\x8b"


def read_saved_log(file: BufferedReader) -> Iterator[bytes]:
    """Yield the log as UTF-8. Raise `OSError` if it is damaged, or is no text."""
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
    try:
        first = source.read(BLOCK_BYTES)
        chunks = chain([first], iter(lambda: source.read(BLOCK_BYTES), b""))
        texts = codecs.iterdecode(chunks, json.detect_encoding(first), errors="replace")
        start = next(texts, "")
        if "\0" in start[:100]:
            raise OSError(0, "it is not text or gzip; unpack it first")
        yield from (text.encode() for text in chain([start], texts))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OSError(0, f"its gzip data is damaged ({error})") from None
