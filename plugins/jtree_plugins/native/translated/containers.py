"""What compiled code has in place of Python's lists and sets, and of some functions on them.

This module is itself translated, and never runs as Python. Memory is taken from one block in turn,
and nothing is freed before the whole call ends.
"""

# mypy: ignore-errors
from __future__ import annotations

from jtree_plugins.native.llvm import item_bytes, pointer_to, shared_words, widened

_NEXT, _END = 0, 1

_MOST_SCANNED = 8
"""A set of so few items is searched from end to end."""

_LARGE = 512
"""A longer list grows fourfold. Its earlier copies are wasted, but unused pages are free."""


def use_memory(block):
    words = shared_words()
    words[_NEXT] = block.ctypes.data
    words[_END] = words[_NEXT] + block.nbytes


def allocate(size, like):
    """A pointer of the type `like`, to so many bytes."""
    words = shared_words()
    address = words[_NEXT]
    words[_NEXT] += size + 7 & -8
    if words[_NEXT] > words[_END]:
        raise MemoryError
    return pointer_to(address, like)


class List:
    """Its items are integers of 32 bits, tuples of them, or other containers."""

    length: int
    capacity: int

    def __init__(self):
        self.length = self.capacity = 0

    def __len__(self):
        return self.length

    def __bool__(self):
        return self.length > 0

    def __getitem__(self, index):
        return widened(self.data[self.place(index)])

    def __setitem__(self, index, item):
        self.put(self.place(index), item)

    def __contains__(self, item):
        return self.index(item) >= 0

    def __add__(self, other):
        both = self.part(0, self.length)
        both.extend(other)
        return both

    def place(self, index):
        place = index + self.length if index < 0 else index
        if not 0 <= place < self.length:
            raise IndexError
        return place

    def put(self, place, item):
        self.data[place] = item
        if widened(self.data[place]) != item:
            raise OverflowError

    def reserve(self, capacity):
        old = self.data
        self.data, self.capacity = allocate(capacity * item_bytes(old), old), capacity
        for place in range(self.length):
            self.data[place] = old[place]

    def blank(self, capacity):
        """An empty list of the same type."""
        other = allocate(24, self)
        other.length = 0
        other.reserve(capacity)
        return other

    def part(self, start, stop):
        """`self[start:stop]`, for bounds that are not negative."""
        places = range(start, min(stop, self.length))
        other = self.blank(len(places))
        for place in places:
            other.append(self[place])
        return other

    def repeated(self, count):
        """`self * count`, for a list of one item."""
        other = self.blank(count)
        for place in range(count):
            other.data[place] = self.data[0]
        other.length = count
        return other

    def append(self, item):
        if self.length == self.capacity:
            self.reserve(max(self.length, 1) << (2 if self.length > _LARGE else 1))
        self.put(self.length, item)
        self.length += 1

    def extend(self, items):
        for item in items:
            self.append(item)

    def index(self, item):
        for place in range(self.length):
            if self.data[place] == item:
                return place
        return -1

    def pop(self, index):
        item = self[index]
        for place in range(self.place(index) + 1, self.length):
            self.data[place - 1] = self.data[place]
        self.length -= 1
        return item

    def remove(self, item):
        self.pop(self.index(item))

    def clear(self):
        self.length = 0

    def sort(self):
        """Shell's method, which is insertion on the short lists that most are."""
        data, gap = self.data, 1
        while gap < self.length // 9:
            gap += gap + gap + 1
        while gap:
            for start in range(gap, self.length):
                item, place = data[start], start
                while place >= gap and item < data[place - gap]:
                    data[place] = data[place - gap]
                    place -= gap
                data[place] = item
            gap //= 3


class Set(List):
    """Integers in no particular order. A large set has a hash table of their places."""

    slots: list[int]
    """A place for each hashed item, or -1. A slot whose place has another item now is passed."""
    used: int

    def __init__(self):
        self.length = self.capacity = self.used = 0
        self.slots = []

    def __le__(self, other):
        for item in self:  # noqa: SIM110 (there are no generators)
            if other.index(item) < 0:
                return False
        return True

    def blank(self, capacity):
        """Its parts are lists."""
        other = []
        other.reserve(capacity)
        return other

    def slot(self, item):
        """The slot that leads to an item, or else the empty one where it belongs."""
        slots, last, mixed = self.slots.data, self.slots.length - 1, item * 40503
        slot = (mixed ^ mixed >> 16) & last
        while slots[slot] >= 0 and not (slots[slot] < self.length and self[slots[slot]] == item):
            slot = slot + 1 & last
        return slot

    def index(self, item):
        if self.slots.length:
            return self.slots[self.slot(item)]
        for place in range(self.length):
            if self.data[place] == item:
                return place
        return -1

    def add(self, item):
        if self.index(item) < 0:
            self.append(item)
            if self.slots.length or self.length > _MOST_SCANNED:
                self.used += 1
                if 2 * self.used > self.slots.length:
                    self.rehash()
                self.slots[self.slot(item)] = self.length - 1

    def rehash(self):
        slots, self.used = self.slots, self.length
        slots.length, count = 0, _MOST_SCANNED
        while count < 3 * self.length:
            count *= 2
        if count > slots.capacity:
            slots.reserve(count)
        for _ in range(count):
            slots.append(-1)
        for place, item in enumerate(self):
            slots[self.slot(item)] = place

    def update(self, items):
        for item in items:
            self.add(item)

    def discard(self, item):
        place = self.index(item)
        if place >= 0:
            last = self[-1]
            if self.slots.length:
                self.slots[self.slot(last)] = place
            self[place] = last
            self.length -= 1

    def clear(self):
        self.length = self.slots.length = 0


def list_of(items):
    return [item for item in items]  # noqa: C416


def set_of(items):
    found = set()
    found.update(items)
    return found


def sorted_of(items):
    ordered = items.part(0, len(items))
    ordered.sort()
    return ordered


def backwards(numbers):
    """`reversed`, for a range in steps of one."""
    return range(numbers.stop - 1, numbers.start - 1, -1)


def heappush(heap, item):
    heap.append(item)
    _lift(heap.data, heap.length - 1, item)


def heappop(heap):
    """The gap at the top sinks to a leaf, and the last item rises from there."""
    least, data, gap = heap[0], heap.data, 0
    heap.length -= 1
    while gap < heap.length >> 1:
        child = gap + gap + 1
        if child + 1 < heap.length and data[child + 1] < data[child]:
            child += 1
        data[gap], gap = data[child], child
    _lift(data, gap, data[heap.length])
    return least


def _lift(data, place, item):
    while place and item < data[place - 1 >> 1]:
        data[place], place = data[place - 1 >> 1], place - 1 >> 1
    data[place] = item


def rows_of(starts, values) -> list[list[int]]:
    return [_row(values, starts[row], starts[row + 1]) for row in range(len(starts) - 1)]


def _row(values, start, stop):
    return [values[place] for place in range(start, stop)]


BUILTINS = {
    "list": list_of,
    "set": set_of,
    "sorted": sorted_of,
    "reversed": backwards,
    "heappush": heappush,
    "heappop": heappop,
}
