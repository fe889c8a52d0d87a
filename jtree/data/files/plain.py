"""A file of cases that no model describes, as columns of numbers and of labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jtree.data.files.base import RowBatch
from jtree.data.numerals import IN_DOUBT, read_numbers
from jtree.domain.cells import MISSING_TEXTS
from jtree.errors import FormatError
from jtree.models.columns import FEW_VALUES

_THOUSANDS_SPACE = r"[\p{Zs}'](\d{3})\b"

_INDEXES = ("", "__index_level_0__")
"""The names under which pandas and R save the names of rows."""


def plain_table(
    batches: Iterable[RowBatch], unit: str, is_text: bool, decimal: str | None
) -> pd.DataFrame:
    """The named columns, indexed by their line or row in the file, which `unit` names."""
    tables, places = zip(*map(_encoded, batches) if is_text else batches, strict=True)
    table, index = pa.concat_tables(tables), pd.Index(np.concatenate(places), name=unit)
    table = table.select([name for name in table.column_names if name not in _INDEXES])
    if not is_text:
        return table.to_pandas(ignore_metadata=True).set_axis(index)
    columns = {name: _labels(table[name].combine_chunks()) for name in table.column_names}
    texts = _cases_only(pd.DataFrame(columns, index, copy=False))
    typed = {name: _typed(column, decimal) for name, column in texts.items()}
    return pd.DataFrame(typed, texts.index, copy=False)


def _encoded(batch: RowBatch) -> RowBatch:
    columns = [column.dictionary_encode() for column in batch.cells.columns]
    return RowBatch(pa.table(columns, names=batch.cells.column_names), batch.places)


def _labels(cells: pa.DictionaryArray) -> pd.Categorical:
    """With the missing cells empty."""
    is_missing = pc.is_in(pc.utf8_lower(cells.dictionary), pa.array(MISSING_TEXTS))
    labels = cells.to_pandas().array
    return labels.remove_categories(cells.dictionary.filter(is_missing).to_pylist())


def _cases_only(texts: pd.DataFrame) -> pd.DataFrame:
    """Less empty rows, and notes in the first column below the last case."""
    filled = sum((column.notna().to_numpy() for _, column in texts.items()), np.zeros(len(texts)))
    kept, unit = np.flatnonzero(filled), texts.index.name
    while texts.shape[1] > 2 and len(kept) > 1 and filled[kept[-1]] == 1:
        note = texts.iat[kept[-1], 0]
        if not isinstance(note, str) or note[0].isdigit() or (texts.iloc[:, 0] == note).sum() > 1:
            break
        place, kept = f"{unit} {texts.index[kept[-1]]}", kept[:-1]
        warnings.warn(f"{place}: the row {note!r:.60} is no case, and is left out", stacklevel=2)
    if len(texts.columns) and all(name in texts[name].cat.categories for name in texts):
        again = np.logical_and.reduce([texts[name] == name for name in texts])
        if again.any():
            raise FormatError(f"{unit} {texts.index[again.argmax()]} repeats the header; remove it")
    if len(kept) == len(texts):
        return texts
    return texts.iloc[kept].apply(lambda column: column.cat.remove_unused_categories())


def _typed(column: pd.Series, decimal: str | None) -> Any:
    """Numbers if every cell spells one, and otherwise labels."""
    texts, codes = column.cat.categories, column.cat.codes.to_numpy()
    cells = pc.replace_substring_regex(pa.array(texts, pa.string()), _THOUSANDS_SPACE, r"\1")
    by_point, by_comma = read_numbers(cells, ".", ","), read_numbers(cells, ",", ".")
    fits_point, fits_comma = not np.isnan(by_point).any(), not np.isnan(by_comma).any()
    if not (fits_point or fits_comma):
        is_word = np.isnan(by_point) & np.isnan(by_comma)
        words = np.flatnonzero(is_word[codes] & (codes >= 0))
        if words.tolist() == [0] and len(codes) > FEW_VALUES and len(texts) > 1:
            raise FormatError(
                f"{column.index.name} {column.index[0]}, column {column.name!r}: only "
                f"{texts[codes[0]]!r:.60} is no number; if this row gives units, remove it"
            )
        is_few = len(texts) <= FEW_VALUES  # Many labels stay text, which `from_data` checks.
        return column.cat.reorder_categories(sorted(texts)) if is_few else column.astype(object)
    if fits_point and fits_comma and decimal in (None, IN_DOUBT):
        for position in np.flatnonzero(by_point != by_comma):
            if decimal == IN_DOUBT or "," in texts[position]:
                place = f"{column.index.name} {column.index[(codes == position).argmax()]}"
                raise FormatError(
                    f"{place}, column {column.name!r}: {texts[position]!r} may be "
                    f"{by_point[position]:g} or {by_comma[position]:g}; give the decimal mark as "
                    "decimal= or --decimal"
                )
    numbers = by_comma if fits_comma and (decimal == "," or not fits_point) else by_point
    if codes.min(initial=0) < 0:
        return np.append(numbers, np.nan)[codes]
    return pd.to_numeric(numbers, downcast="integer")[codes]
