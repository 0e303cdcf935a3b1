"""Written English as an American reads it aloud: numbers, dates, money, signs and abbreviations become words.

`prosody.english` has the same aim, but is bound to the conventions by which published corpora were aligned.
"""

import re
from collections.abc import Callable
from unicodedata import normalize

from melmill.features.pronounce.numbers import digits, fraction, number, ordinal, pair, plural, quantity


def _table(entries: str) -> dict[str, str]:
    return {short: long.replace("_", " ") for short, long in (entry.rsplit("=", 1) for entry in entries.split())}


_ANYWHERE = _table("mr=mister mrs=missus messrs=messieurs vs=versus")
_TITLES = _table(  # before a name
    "dr=doctor drs=doctors st=saint mt=mount ft=fort prof=professor capt=captain lt=lieutenant sgt=sergeant ms=ms"
)
_DOTTED_TITLES = _table(  # words or names themselves, without the dot
    "col=colonel gen=general hon=honorable maj=major rev=reverend gov=governor sen=senator rep=representative "
    "pres=president fr=father"
)
_ENDINGS = _table(  # their dot may also end the sentence
    "etc=et_cetera jr=junior sr=senior esq=esquire ltd=limited inc=incorporated corp=corporation co=company "
    "bros=brothers dept=department ave=avenue blvd=boulevard rd=road st=street dr=drive approx=approximately"
)
_COUNTERS = _table("no=number nos=numbers vol=volume ch=chapter fig=figure p=page pp=pages")  # before a number
_UNITS = _table(
    "km=kilometer cm=centimeter mm=millimeter kg=kilogram mg=milligram ml=milliliter lb=pound lbs=pound oz=ounce "
    "ft=foot mi=mile hr=hour hrs=hour min=minute sec=second ms=millisecond kb=kilobyte mb=megabyte gb=gigabyte "
    "tb=terabyte kw=kilowatt hz=hertz khz=kilohertz mhz=megahertz ghz=gigahertz db=decibel mph=mile_per_hour "
    "km/h=kilometer_per_hour °c=degree_celsius °f=degree_fahrenheit °=degree ¢=cent"
)
_PLURALS = _table("foot=feet penny=pence yen=yen")
_MONEY = {"$": ("dollar", "cent"), "£": ("pound", "penny"), "€": ("euro", "cent"), "¥": ("yen", ""), "₹": ("rupee", "")}
_SCALES = _table("k=thousand m=million b=billion bn=billion")
_SIGNS = _table("%=percent &=and +=plus @=at ×=times ÷=divided_by ±=plus_or_minus §=section °=degrees ==equals")
_COMPARISONS = _table("<=less_than >=greater_than ≤=at_most ≥=at_least")
_MONTHS = "January February March April May June July August September October November December"
_MONTH_NAMES = {name[:3]: name for name in _MONTHS.split()}
_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50}

_MONTH = rf"\b({_MONTHS.replace(' ', '|')}|(?:{'|'.join(_MONTH_NAMES)}|Sept)\b(?:\.(?=,? \d))?)"
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?![.,:]\d)"
_START = r"(?<!\d)(?<!\d[.,])"  # of a number
_AMOUNT = r"(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d+)(?:\.\d+)*|(?<![\w.])\.\d+"
_NUMERAL = r"((?:XL|L?X{0,3})(?:IX|IV|V?I{0,3}))(?<=[IVXL])\b(?!['’])"
_NAME_FOLLOWS = r"(?= (?!(?:The|A|An|I|It|He|She|We|They|You|But|And|Then|This|That|There|In)\b)[A-Z])"
_INNER_DOT = rf"(?:\.(?=\s*[,;:!?]|\s+[a-z\d(]|-|['’]s)|\.{_NAME_FOLLOWS})?"  # one that does not end a sentence


def spelled_out(text: str) -> str:
    """The text with words for all that is read as words. Case and punctuation are kept, and so are acronyms."""
    for hint, rules in _RULES:
        if hint.search(text):
            for pattern, reading in rules:
                text = pattern.sub(reading, text)
    return text


def _counted(amount: str, unit: str) -> str:
    name, *rest = unit.split()
    if amount != "1" and not name.endswith("hertz"):
        name = _PLURALS.get(name, f"{name}s")
    return " ".join([quantity(amount), name, *rest])


def _money(match: re.Match[str]) -> str:
    (unit, part), amount, scale = _MONEY[match[1]], match[2], (match[3] or match[4] or "").lower()
    whole, _, cents = amount.partition(".")
    if scale:
        return f" {quantity(amount)} {_SCALES.get(scale, scale)} {_PLURALS.get(unit, f'{unit}s')} "
    if not part or len(cents) > 2 or "." in cents:
        return f" {_counted(amount, unit)} "
    amounts = [(whole.lstrip("0"), unit), (cents.ljust(2, "0").lstrip("0"), part)]
    return f" {' '.join(_counted(*each) for each in amounts if each[0]) or _counted('0', unit)} "


def _date(year: str, month: str, day: str) -> str:
    if int(month) > 12:
        month, day = day, month
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return f" {month} {day} {year} "
    return f" {_MONTHS.split()[int(month) - 1]} {ordinal(day)} {pair(year) if len(year) == 2 else number(year)} "


def _time(match: re.Match[str]) -> str:
    hour, minutes, seconds, half = match.groups()
    on_the_hour = "" if half or seconds else "o'clock" if int(hour) <= 12 else "hundred"
    return f" {quantity(str(int(hour)))} {pair(minutes) or on_the_hour} {pair(seconds or '0')} "


def _roman(numeral: str) -> str:
    values = [_ROMAN[letter] for letter in numeral]
    return str(sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)))


def _any(table: dict[str, str]) -> str:
    return f"((?i:{'|'.join(map(re.escape, sorted(table, key=len, reverse=True)))}))"


def _from(table: dict[str, str]) -> Callable[[re.Match[str]], str]:
    return lambda match: f" {table.get(match[1].casefold(), match[1])} "


def _rules(hint: str, *rules: tuple[str, str | Callable[[re.Match[str]], str]]) -> tuple[re.Pattern[str], list]:
    """Rules in the order in which they apply, behind a quick search that spares most texts them all."""
    return re.compile(hint), [(re.compile(pattern), reading) for pattern, reading in rules]


_RULES = [
    _rules("[¼-¾⅐-⅞]", ("[¼-¾⅐-⅞]", lambda m: " " + normalize("NFKC", m[0]).replace("⁄", "/"))),
    _rules(
        "[²³₀-₉<>≤≥]",
        (r"(?<=\w )([<>≤≥])(?= \w)", _from(_COMPARISONS)),  # without the spaces, they are brackets
        (r"(?<=\w)[²³](?!\w)", lambda m: " squared " if m[0] == "²" else " cubed "),
        ("[₀-₉]+", lambda m: f" {normalize('NFKC', m[0])} "),
    ),
    _rules(
        r"[IVX](?:[IVX]|\b)",
        (
            rf"\b((?i:chapter|part|book|volume|act|scene|section|war|phase|type)) (?!I [a-z]|I [A-Z]{{2}}){_NUMERAL}",
            lambda m: f"{m[1]} {_roman(m[2])}",
        ),
        (r"\b(War) I\b", r"\1 1"),
        (rf"\b([A-Z][a-z]+) (?=[IVX]{{2}}){_NUMERAL}", lambda m: f"{m[1]} the {ordinal(_roman(m[2]))}"),
    ),
    _rules(
        r"\d",
        (rf"\b{_any(_COUNTERS)}(?<!\.p)(?<!\bno)\. ?(?=\d)", _from(_COUNTERS)),
        (r"#(?=\d)", " number "),
        (r"(?<=\d) ?[-–] ?(?=[$£€¥₹]\d)", " to "),
        (r"(?<![\w.,%°-])[-−](?=[$£€]?\.?\d)", " minus "),
        (rf"([$£€¥₹]) ?({_AMOUNT})(?i: (thousand|[mb]illion|trillion)\b|(k|m|bn?)\b)?", _money),
        (rf"{_START}({_AMOUNT}) ?([$£€¥₹])", lambda m: f" {_counted(m[1], _MONEY[m[2]][0])} "),
        (r"\b(\d{4})-(\d\d)-(\d\d)\b", lambda m: _date(*m.groups())),
        (r"\b(\d\d?)/(\d\d?)/(\d{4}|\d\d)\b", lambda m: _date(m[3], m[1], m[2])),
        (rf"{_MONTH} {_DAY}", lambda m: f"{_MONTH_NAMES[m[1][:3]]} {ordinal(m[2])}"),
        (
            rf"(?:\b[Tt]he )?\b{_START}{_DAY} (?:of )?{_MONTH}(?!\w)",
            lambda m: f"the {ordinal(m[1])} of {_MONTH_NAMES[m[2][:3]]}",
        ),
        (rf"{_MONTH}(?= \d{{4}})", lambda m: _MONTH_NAMES[m[1][:3]]),
        (r"(?<=\d) ?([AaPp])\.?[Mm]\b", r" \1.m"),
        (r"(?:\(\d{3}\) ?|\b\d{3}[-.])\d{3}[-.]\d{4}\b|\b\d{3}-(?!\d\d00)\d{4}\b", lambda m: f" {digits(m[0])} "),
        (r"(?<=\d)[-–](?=\d)", " to "),
        (r"\b([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d))?\b(?=( [AaPp]\.m\b)?)", _time),
        (r"(?<=\d):(?=\d)", " "),
        (r"(?<=\d) +1/([24])\b", lambda m: f" and a {fraction('1', m[1]).split()[1]} "),
        (r"(?<=\d) +(?=[1-9]/[2-9]\b)", " and "),
        (r"\b(\d\d?)/(\d\d?)\b", lambda m: f" {fraction(m[1], m[2])} " if int(m[1]) < int(m[2]) != 11 else m[0]),
        (rf"{_START}({_AMOUNT})(?i:st|nd|rd|th)\b", lambda m: f" {ordinal(m[1])} "),
        (rf"{_START}(\d+)['’]?s\b", lambda m: f" {plural(number(m[1]))} "),
        (
            rf"{_START}({_AMOUNT}) ?{_any(_UNITS)}(?!\w){_INNER_DOT}",
            lambda m: f" {_counted(m[1], _UNITS.get(m[2].casefold(), m[2]))} ",
        ),
        (rf"({_AMOUNT})( ?%)?", lambda m: f" {quantity(m[1])} percent " if m[2] else f" {number(m[1])} "),
    ),
    _rules(
        r"\.\w|\b\w\.",
        (r"(?<=\w)\.(?=(?:com|org|net|edu|gov|io)\b)|(?<=\bwww)\.", " dot "),
        (r"\be\.g\b\.?", "for example"),
        (r"\bi\.e\b\.?", "that is"),
        (r"\bPh\.D\b", "P.h.D"),
        (rf"\b((?:[A-Za-z]\.){{1,9}}[A-Za-z])\b{_INNER_DOT}", r"\1"),
        (rf"(?<![\w.'’])([A-HJ-Z])\.(?:{_NAME_FOLLOWS}|(?= [A-Z]\.))", r"\1"),  # an initial
    ),
    _rules(
        rf"\b{_any(_ANYWHERE | _TITLES | _DOTTED_TITLES | _ENDINGS)}\b",
        (rf"\b{_any(_ANYWHERE)}\b\.?", _from(_ANYWHERE)),
        (rf"\b(?=[A-Z]){_any(_TITLES)}\.?{_NAME_FOLLOWS}", _from(_TITLES)),
        (rf"\b(?=[A-Z]){_any(_DOTTED_TITLES)}\.{_NAME_FOLLOWS}", _from(_DOTTED_TITLES)),
        (r"(\b(?!The )[A-Z][a-z]+ )?\b(?i:dr)\b\.?", lambda m: m[0] if m[1] else " doctor "),  # or a street
        (r"(?<!['’])\b(?:st|ST)\b\.?(?= \w)", " saint "),
        (rf"(?<!['’])\b{_any(_ENDINGS)}(?:(?=\.)|(?<=etc|.[JS]r|Ltd|Inc)\b){_INNER_DOT}", _from(_ENDINGS)),
    ),
    _rules(_any(_SIGNS), (_any(_SIGNS), _from(_SIGNS))),
]
