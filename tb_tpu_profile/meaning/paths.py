"""A column of names such as `a/jvp(b/c)/d`, cut into pieces. Brackets and quotes stay whole."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from tb_tpu_profile.meaning.text_columns import Texts, blank_as_null, matches, plain, replaced
from tb_tpu_profile.model.columns import (
    Ints,
    Mask,
    Rows,
    ranges,
    take_or_null,
    text_buffers,
    to_numpy,
)
from tb_tpu_profile.native import _grouping, _paths

_MOST_NESTING = 8
_LONGEST_REPEAT = 8


class Paths(Struct, frozen=True, dict=True):
    """Piece i is `words[word[i]]`, of the text `row[i]`. A mask is over pieces unless it says.

    Many names share few words, so a pattern runs on `words` alone.
    """

    count: int
    row: Rows
    word: Rows
    words: pa.Array

    @classmethod
    def of(cls, texts: Texts, separator: str = "/") -> "Paths":
        whole = plain(texts).fill_null("").cast(pa.large_string())
        row, word, *found = _paths.split(*text_buffers(whole), ord(separator))
        starts, letters = map(pa.py_buffer, found)
        words = pa.LargeStringArray.from_buffers(starts.size // 8 - 1, starts, letters)
        return cls(len(whole), row, word, plain(words))

    @property
    def _pieces(self) -> tuple[npt.NDArray[np.int32], npt.NDArray[np.int32]]:
        return np.ascontiguousarray(self.row, np.int32), np.ascontiguousarray(self.word, np.int32)

    @cached_property
    def bounds(self) -> Ints:
        return np.searchsorted(self.row, np.arange(self.count + 1, dtype=np.int32))

    @property
    def depth(self) -> Ints:
        return np.arange(len(self.row)) - self.bounds[self.row]

    @property
    def is_last(self) -> Mask:
        return np.append(self.row[1:] != self.row[:-1], True)[: len(self.row)]

    def where(self, pattern: str) -> Mask:
        found = matches(self.words, pattern)
        return found.take(self.word) if found.any() else np.zeros(len(self.word), bool)

    def rows_with(self, pieces: Mask) -> Mask:
        found = np.zeros(self.count, bool)
        found[self.row[pieces]] = True
        return found

    def after(self, pieces: Mask) -> Mask:
        """The pieces that come directly after these."""
        return np.roll(pieces & ~self.is_last, 1)

    def since(self, pieces: Mask) -> Mask:
        """These pieces, and all later ones of their texts."""
        if not pieces.any():
            return pieces.copy()
        return np.maximum.accumulate(np.where(pieces, self.row, -1)) == self.row

    def kept(self, pieces: Mask) -> "Paths":
        if pieces.all():
            return self
        return replace(self, row=self.row[pieces], word=self.word[pieces])

    def replaced(self, pattern: str, replacement: str = "") -> "Paths":
        if not matches(self.words, pattern).any():
            return self
        encoded = replaced(self.words, pattern, replacement).fill_null("").dictionary_encode()
        return replace(self, word=to_numpy(encoded.indices)[self.word], words=encoded.dictionary)

    def respelled(self, pieces: Mask, words: pa.Array) -> "Paths":
        """These pieces take their word from `words`, which runs beside `self.words`."""
        both = pa.concat_arrays([self.words, words])
        word = self.word + np.int32(len(self.words)) * pieces if pieces.any() else self.word
        return replace(self, word=word, words=both)

    def resplit(self) -> "Paths":
        """Cuts the pieces that are now paths themselves."""
        return self._expanded(Paths.of(self.words))

    def unwrapped(self, wrappers: str) -> "Paths":
        """`wrapper(a/b)` becomes the pieces `a` and `b`."""
        pattern = rf"(?s)^(?:{wrappers})\((.*)\)$"
        inner = Paths.of(self.words)
        for _ in range(_MOST_NESTING):
            if not matches(inner.words, pattern).any():
                break
            inner = inner.replaced(pattern, r"\1").resplit()
        return self._expanded(inner)

    def _expanded(self, inner: "Paths") -> "Paths":
        row, word = _paths.expand(*self._pieces, inner.bounds, inner._pieces[1])
        return Paths(self.count, row, word, inner.words)

    def without_repeats(self) -> "Paths":
        """`a/b/a/b/c` becomes `a/b/c`."""
        row, word = _paths.drop_repeats(*self._pieces, _LONGEST_REPEAT)
        return replace(self, row=row, word=word)

    def first(self, pieces: Mask) -> pa.Array:
        """For each text, the first of these pieces."""
        word = np.full(self.count, -1)
        word[self.row[pieces][::-1]] = self.word[pieces][::-1]
        return take_or_null(self.words, word)

    def levels(self, most: int) -> Iterator[pa.Array]:
        """Each text's piece at each depth. Those beyond `most` stay together as one more."""
        lengths = np.diff(self.bounds)
        for level in range(min(most, lengths.max(initial=0))):
            place = (self.bounds[:-1] + level).clip(max=len(self.word) - 1)
            yield take_or_null(self.words, np.where(lengths > level, self.word[place], -1))
        if lengths.max(initial=0) > most:
            yield self.kept(self.depth >= most).joined()

    def lists(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(self.bounds, self.words.take(self.word))

    def distinct(self) -> tuple["Paths", Ints]:
        """Each sequence of word numbers once, and each text's place among them."""
        place, first = _grouping.number_texts(self._pieces[1].view(np.uint8), 4 * self.bounds)
        lengths = self.bounds[first + 1] - self.bounds[first]
        row = np.repeat(np.arange(len(first), dtype=np.int32), lengths)
        word = self.word[ranges(self.bounds[first], lengths)]
        return Paths(len(first), row, word, self.words), place

    def joined(self) -> pa.Array:
        """Null where no piece is left."""
        words = text_buffers(self.words.cast(pa.large_string()))
        buffers = map(pa.py_buffer, _paths.join(self.count, *self._pieces, *words))
        return blank_as_null(pa.LargeStringArray.from_buffers(self.count, *buffers))
