"""Places cards and the arrows between them. No two cards overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from triage.reporting.picture.cards import Card

# In pixels. All text in a card is monospaced, so that its width is known without a browser.
WIDE, NARROW = 1000, 320
WIDEST_CARD, NARROWEST_CARD = 290, 200
COLUMN_GAP, CARD_GAP, CARD_INDENT = 56, 10, 22
PADDING, HEADER, ROW, ROW_INDENT = 12, 46, 22, 14
FONT, SMALL_FONT, LETTER_WIDTH = 13, 11, 0.61
_DOT = 4


@dataclass(frozen=True, kw_only=True)
class Line:
    """A card's row. `x` and `y` are the centre of its dot, within the card."""

    text: str
    whole: str
    role: str
    x: int
    y: int
    branch: str  # An SVG path from the row that holds it up.


@dataclass(frozen=True, kw_only=True)
class Box:
    card: Card
    x: int
    y: int
    width: int

    @property
    def height(self) -> int:
        return HEADER + (ROW * len(self.card.rows) + 8 if self.card.rows else 0)

    @property
    def title(self) -> str:
        return _fitted(self.card.title, self.width - 2 * PADDING, FONT)

    @property
    def subtitle(self) -> str:
        taken = (len(self.card.count) + 1) * SMALL_FONT * LETTER_WIDTH if self.card.count else 0
        return _fitted(self.card.subtitle, self.width - 2 * PADDING - taken, SMALL_FONT)

    @property
    def lines(self) -> Iterator[Line]:
        latest_at_depth: dict[int, int] = {}
        for index, row in enumerate(self.card.rows):
            x, y = PADDING + _DOT + ROW_INDENT * row.depth, _row_middle(index)
            latest_at_depth[row.depth] = y
            above = latest_at_depth.get(row.depth - 1)
            yield Line(
                text=_fitted(row.text, self.width - x - 10 - PADDING, FONT),
                whole=row.text,
                role=row.role,
                x=x,
                y=y,
                branch=f"M{x - ROW_INDENT} {above + _DOT}V{y}H{x - _DOT}" if above else "",
            )

    def exit_to(self, child: Card) -> int:
        """Return the height at which an arrow leaves: that of the task that holds the child up."""
        rows = (i for i, row in enumerate(self.card.rows) if row.task and row.task is child.holder)
        is_among_the_rest = self.card.rows and self.card.rows[-1].role == "more"
        otherwise = _row_middle(len(self.card.rows) - 1) if is_among_the_rest else HEADER // 2
        return self.y + next(map(_row_middle, rows), otherwise)


@dataclass(frozen=True, kw_only=True)
class Arrow:
    path: str
    x: int  # Of its tip, which points right.
    y: int


@dataclass(frozen=True, kw_only=True)
class Picture:
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]

    @property
    def width(self) -> int:
        return max(box.x + box.width for box in self.boxes)

    @property
    def height(self) -> int:
        return max(box.y + box.height for box in self.boxes)


def across(root: Card) -> Picture | None:
    """Use a column for each step away from the root. Return None if they do not fit."""
    columns = _levels(root)
    width = min(WIDEST_CARD, (WIDE + COLUMN_GAP) // columns - COLUMN_GAP)
    if width < NARROWEST_CARD:
        return None
    boxes, arrows = [], []

    def place(card: Card, x: int, y: int) -> int:
        """Return the first free height below the card and all that it holds up."""
        boxes.append(box := Box(card=card, x=x, y=y, width=width))
        left, right, below = x + width, x + width + COLUMN_GAP, y
        for child in sorted(card.children, key=lambda c: (c.role == "more", box.exit_to(c))):
            start, end, bend = box.exit_to(child), below + _entrance(child), (left + right) // 2
            path = f"M{left} {start}C{bend} {start} {bend - 8} {end} {right - 6} {end}"
            arrows.append(Arrow(path=path, x=right, y=end))
            below = place(child, right, below)
        return max(below, y + box.height + CARD_GAP)

    place(root, 0, 0)
    return Picture(boxes=boxes, arrows=arrows)


def down(root: Card, width: int) -> Picture:
    """Put one card under another, indented like folders."""
    boxes, arrows = [], []

    def place(card: Card, x: int, y: int) -> int:
        boxes.append(box := Box(card=card, x=x, y=y, width=width - x))
        below = y + box.height + CARD_GAP
        for child in card.children:
            tip, end = x + CARD_INDENT, below + _entrance(child)
            path = f"M{x + 8} {y + box.height}V{end - 6}q0 6 6 6H{tip - 6}"
            arrows.append(Arrow(path=path, x=tip, y=end))
            below = place(child, tip, below)
        return below

    place(root, 0, 0)
    return Picture(boxes=boxes, arrows=arrows)


def _levels(card: Card) -> int:
    return 1 + max(map(_levels, card.children), default=0)


def _entrance(card: Card) -> int:
    """An arrow arrives at the first task that is held up, if the card lists its tasks."""
    return _row_middle(0) if card.rows else HEADER // 2


def _row_middle(index: int) -> int:
    return HEADER + 4 + ROW * index + ROW // 2


def _fitted(text: str, pixels: float, font: int) -> str:
    """Cut out the middle, since ids differ most at their ends."""
    room = int(pixels / (font * LETTER_WIDTH))
    # Past Cyrillic, letters come from other fonts and may be twice as wide.
    widths = [1 if letter < "\u0530" else 2 for letter in text]
    if sum(widths) <= room:
        return text
    head = sum(1 for used in accumulate(widths) if used <= room // 2)
    tail = sum(1 for used in accumulate(reversed(widths)) if used <= (room - 1) // 2)
    return f"{text[:head]}\u2026{text[len(text) - tail :]}"
