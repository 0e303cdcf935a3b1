"""Numbers in English words. inflect would do most of this, but takes longer to import than a corpus takes to align."""

_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_NAMES = dict(zip([*range(20), *range(20, 100, 10)], _WORDS.split(), strict=True))
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_ORDINALS |= {"nine": "ninth", "twelve": "twelfth"}
_PARTS = {2: ("half", "halves"), 4: ("quarter", "quarters")}
_LONGEST = 15  # digits, with separators; longer numbers are read digit by digit
_LONGEST_BARE = 9  # and without


def digits(written: str) -> str:
    return " ".join(_NAMES[int(digit)] for digit in written if digit.isdecimal())


def quantity(written: str) -> str:
    """A number such as 1,200.5 or 007."""
    whole, *fractions = written.split(".")
    bare = whole.replace(",", "")
    is_code = len(bare) > (_LONGEST if "," in whole else _LONGEST_BARE) or not bare or int(bare[0]) == 0
    return " point ".join([digits(bare) if is_code else _cardinal(int(bare)), *map(digits, fractions)]).strip()


def number(written: str) -> str:
    """A number that stands alone, and so may be a year."""
    if not (len(written) == 4 and written.isdecimal() and 1010 <= int(written) < 2100) or 2000 <= int(written) < 2010:
        return quantity(written)
    return f"{quantity(written[:2])} {pair(written[2:]) or 'hundred'}"


def pair(written: str) -> str:
    """The last two digits of a year or a time, and nothing for 00."""
    value = int(written)
    return f"{'oh ' * (value < 10)}{_cardinal(value)}" if value else ""


def ordinal(written: str) -> str:
    *before, last = quantity(written.lstrip("0") or "0").split()
    return " ".join([*before, _ORDINALS.get(last) or (f"{last[:-1]}ieth" if last.endswith("y") else f"{last}th")])


def plural(words: str) -> str:
    return f"{words[:-1]}ies" if words.endswith("y") else words + ("es" if words.endswith("x") else "s")


def fraction(above: str, below: str) -> str:
    one, many = _PARTS.get(int(below)) or (ordinal(below), f"{ordinal(below)}s")
    return f"{quantity(above)} {one if int(above) == 1 else many}"


def _cardinal(value: int) -> str:
    if value in _NAMES:
        return _NAMES[value]
    if value < 100:
        return f"{_NAMES[value - value % 10]} {_NAMES[value % 10]}"
    scale = next(scale for scale in _SCALES if scale <= value)
    count, rest = divmod(value, scale)
    return f"{_cardinal(count)} {_SCALES[scale]}" + (f" {_cardinal(rest)}" if rest else "")
