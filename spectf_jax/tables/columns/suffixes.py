"""Separates numbers from the statistical flags, multipliers and units that follow them."""

import re
from typing import NamedTuple

import pandas as pd

from spectf_jax.tables.formats.headers import FLAG_LETTERS, FLAG_MARK
from spectf_jax.tables.table import Table, format_names

CURRENCY_CODE = "[A-Z](?:[A-VX-Z][A-Z]|W[A-GI-Z])"  # Three capitals, but not KWH or MWH.
_SUFFIX_PATTERN = (
    r"^(?P<number>[^\w]{0,3}\d[\d\s.,'\u2019]*(?:[eE][-+]?\d+)?\)?%?|:)\s*"
    rf"(?P<suffix>(?!{CURRENCY_CODE}$)(?:[^\W\d]|°)\S{{0,11}})$"
)
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "bn": 1e9}
# These may also be units or flags, so they multiply only beside a multiplier or a currency sign.
_AMBIGUOUS_MULTIPLIERS = {"m": 1e6, "b": 1e9, "B": 1e9, "G": 1e9, "T": 1e12}
_PREFIXES = {
    "": 1.0,
    **{"n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "c": 1e-2, "k": 1e3},
    **{prefix: 1000.0**power for power, prefix in enumerate("KMGTP", 1)},
    **{f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTP", 1)},
}
_SECONDS = {
    **{f"{prefix}s": factor for prefix, factor in _PREFIXES.items() if factor <= 1},
    **dict.fromkeys(("min", "mins"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
    **dict.fromkeys(("day", "days"), 86_400.0),
}


class SplitNumbers(NamedTuple):
    """The numbers of a column as text, the factor of each, and messages about their suffixes."""

    text: pd.Series
    factors: pd.Series
    messages: list[str]


def split_suffixes(table: Table, column: str, *, convert_units: bool) -> SplitNumbers:
    """Returns the nonempty cells of `column` without their suffixes.

    With `convert_units`, units that differ by prefix are converted to the smallest of them.
    Otherwise, and for unrelated units, they raise `InputError`.
    """
    cells = table.frame[column].dropna().astype(str).astype(object)
    marks = cells.str.extract(rf"({FLAG_MARK})$")[0]
    text = cells.str.replace(rf"\s*(?:{FLAG_MARK})$", "", regex=True).replace("", ":")
    fields = text.str.extract(_SUFFIX_PATTERN)
    text, suffixes = fields["number"].fillna(text), fields["suffix"]
    is_nonzero = text.str.contains("[1-9]")
    flags = list(marks.dropna().unique())
    # A zero is the same in any unit, and a missing value may have a flag in any column.
    names = list(suffixes[is_nonzero].dropna().unique())
    is_bare = is_nonzero & suffixes.isna()
    factors: dict[str, float] = {}
    messages = []
    multipliers = _MULTIPLIERS | _AMBIGUOUS_MULTIPLIERS
    has_multiplier = not _MULTIPLIERS.keys().isdisjoint(names) or text.str.contains("[$€£¥₹]").any()
    is_kelvin = names == ["K"] and not is_bare.any() and cells.str.endswith(" K").any()
    if names and has_multiplier and set(names) <= multipliers.keys() and not is_kelvin:
        factors = multipliers
        messages.append(f"{column!r}: {format_names(names)} after a number multiplies it.")
    elif is_bare.any() or not names:
        is_unit = is_nonzero & suffixes.isin(
            [name for name in names if not re.fullmatch(FLAG_LETTERS, name)]
        )
        if is_unit.any():
            reason = (
                f"is not a number like that in row {table.get_row_number(is_bare.idxmax())}. Give "
                "every value a unit, or none."
            )
            raise table.build_cell_error(column, is_unit, reason)
        flags += names
    elif len(names) > 1 and all(re.fullmatch(r"[bepr]", name) for name in names):
        flags += names
    else:
        sizes = _measure_units(names)
        if len(sizes) < len(names) or (len(names) > 1 and not convert_units):
            other_unit = next((name for name in names if name not in sizes), names[1])
            reason = f"is not in {names[0]!r}, as earlier values are. Convert them to one unit."
            raise table.build_cell_error(column, suffixes == other_unit, reason)
        unit = min(sizes, key=sizes.__getitem__)
        factors = {name: size / sizes[unit] for name, size in sizes.items()}
        converted = format_names(name for name in names if name != unit)
        conversion = f", with {converted} converted" if converted else ""
        messages.append(f"{column!r} is read in {unit!r}{conversion}.")
    if flags:
        messages.append(f"{column!r}: the flags {format_names(flags, 10)} are ignored.")
    return SplitNumbers(text, suffixes.map(factors).astype(float).fillna(1), messages)


def _measure_units(names: list[str]) -> dict[str, float]:
    """Returns the relative size of the units in `names` that have the base unit of the first."""
    scales = [_SECONDS]
    for first_prefix in sorted(_PREFIXES, key=len, reverse=True):
        if names[0].startswith(first_prefix):
            base = names[0].removeprefix(first_prefix)
            # A prefix of a squared or cubed length is raised to that power.
            power = {"m2": 2, "m²": 2, "m3": 3, "m³": 3}.get(base.partition("/")[0], 1)
            scales.append({prefix + base: size**power for prefix, size in _PREFIXES.items()})
    candidates = [{name: scale[name] for name in names if name in scale} for scale in scales]
    return max((sizes for sizes in candidates if names[0] in sizes), key=len)
