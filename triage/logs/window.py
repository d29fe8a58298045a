"""Keeps the parts of a log that can explain a failure, in memory that does not grow with it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

BLOCK_BYTES = 32 * 1024
TAIL_BYTES = 768 * 1024
TAIL_LINES = 3000
LINE_BYTES = 256 * 1024
CUT = " […]"

Landmark = Callable[[bytes], object]
"""A landmark says whether a block of raw lines is worth keeping, however early it is."""


def kept_blocks(chunks: Iterable[bytes], landmarks: Sequence[Landmark]) -> list[bytes]:
    """Return the log's tail and, for each landmark, its last block before that, with neighbours."""
    tail: deque[tuple[int, bytes]] = deque()
    tail_bytes = tail_lines = 0
    previous = (-1, b"")
    marked: dict[Landmark, tuple[tuple[int, bytes], ...]] = {}
    for numbered in enumerate(_blocks_of_lines(chunks)):
        tail.append(numbered)
        tail_bytes += len(numbered[1])
        tail_lines += numbered[1].count(b"\n")
        while len(tail) > 2 and (tail_bytes > TAIL_BYTES or tail_lines > TAIL_LINES):
            leaving = tail.popleft()
            tail_bytes -= len(leaving[1])
            tail_lines -= leaving[1].count(b"\n")
            for landmark in landmarks:
                if landmark(leaving[1]):
                    marked[landmark] = (previous, leaving, tail[0])
            previous = leaving
    kept = dict(tail) | {number: block for near in marked.values() for number, block in near}
    return [kept[number] for number in sorted(kept)]


def last_bytes(chunks: Iterable[bytes]) -> tuple[bytes, bool]:
    """Return the tail of a document that has no lines, and whether that is all of it."""
    tail, whole = bytearray(), True
    for piece in pieces(chunks):
        tail += piece
        if len(tail) > TAIL_BYTES:
            del tail[:-TAIL_BYTES]
            whole = False
    return bytes(tail), whole


def pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the same bytes in pieces of `BLOCK_BYTES`, so that chunk sizes change nothing."""
    pending = bytearray()
    for chunk in chunks:
        for start in range(0, len(chunk), BLOCK_BYTES):
            pending += chunk[start : start + BLOCK_BYTES]
            if len(pending) >= BLOCK_BYTES:
                yield bytes(pending[:BLOCK_BYTES])
                del pending[:BLOCK_BYTES]
    yield bytes(pending)


def _cut_between_words(start_of_line: bytes) -> bytes:
    """End a line that is too long. Half a word could be half a secret, which nothing detects."""
    words = start_of_line.rpartition(b" ")[0]
    # A JSON record may have no space at all, and its strings start after `":"`.
    fields = b"".join(start_of_line.rpartition(b'":"')[:2])
    return max(words, fields, key=len) + CUT.encode()


def _blocks_of_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = b""
    skipping = False
    for piece in pieces(chunks):
        # Progress bars end their lines with a carriage return alone.
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1
        if skipping and end:
            first_end = min(
                position for position in (piece.find(b"\n"), piece.find(b"\r")) if position >= 0
            )
            yield piece[first_end + 1 : end]
            unfinished, skipping = piece[end:], False
        elif end:
            yield unfinished + piece[:end]
            unfinished = piece[end:]
        elif not skipping:
            unfinished += piece
            if len(unfinished) > LINE_BYTES:
                yield _cut_between_words(unfinished) + b"\n"
                unfinished, skipping = b"", True
    yield unfinished
