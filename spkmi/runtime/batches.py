"""Split a sequence into batches of consecutive items."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby


def iter_batches[Item](items: Iterable[Item], get_size: Callable[[Item], int], min_size: int) -> Iterator[list[Item]]:
    """Yield batches of `items` whose total `get_size` is at least `min_size`. The last batch may be smaller."""
    batch, total_size = list[Item](), 0
    for item in items:
        batch.append(item)
        total_size += get_size(item)
        if total_size >= min_size:
            yield batch
            batch, total_size = [], 0
    if batch:
        yield batch


def make_batches[Item](items: Iterable[Item], get_size: Callable[[Item], int], min_size: int) -> list[list[Item]]:
    """Return the batches of `iter_batches` for `items` as a list."""
    return list(iter_batches(items, get_size, min_size))


def split_consecutive(numbers: Sequence[int]) -> list[list[int]]:
    """Split `numbers` into runs in which each number is one more than the previous."""
    return [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda item: item[1] - item[0])]
