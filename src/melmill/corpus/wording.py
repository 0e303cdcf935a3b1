"""Telling what was said from the times and markup that files hold as well."""

import re

SENTENCE_END = tuple(".!?…。！？؟।")
FIRST_UNSPACED = "\u0e00"  # Thai; the scripts that are written without spaces all come from here on

_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,:]\d{1,9})?"
_TIME = rf"(?:{_CLOCK}|\d{{1,6}}\.\d{{1,20}}s?|\d{{1,9}}m?s)"
_TO = r" {0,3}(?:[-\u2013\u2014~,;| ]|to) {0,3}"
_SPAN = rf"{_TIME}(?:{_TO}{_TIME})?"
_EARLY = r"(?=0{1,3}[:.]\d)"  # in a recording's first minute or hour, and not a time of day that anyone says
_HEADING = rf"(?:[^\sa-z]\S{{0,30}} {{1,9}}){{0,5}}\(?%s{_CLOCK}\)?:? *"  # Ann Lee  0:03

# Times as no sentence has them, so that one is enough.
_STAMP = re.compile(
    "|".join(
        (
            r"\ds? {0,3}(?:--?>|\u2192) {0,3}\d{1,6}[:.]\d",
            rf"[\[<{{]\|? ?(?!\d+s){_SPAN}(?: [AP]M)? ?\|?[\]>}}]|{_TIME}{_TO}{_TIME}\]",
            rf"\({_SPAN}\):|\({_EARLY}{_SPAN}(?<=[\ds])\)(?:$| [^\sa-z])|#{_CLOCK}-\d#|\x15\d",
            rf"(?<!\S){_EARLY}{_CLOCK}(?::\s|  )|(?i:start\w{{0,5}} ?[=:] ?\d\S{{0,20}} {{1,9}}end\w{{0,5}} ?[=:])",
            rf"\t{_TIME}(?:\t|$)",
            rf"^(?:\({_SPAN}\)|{_TIME}\t|\d+(?:,\d+)?\t\d|[\[({{]\d+(?:\D{{1,3}})\d{{3,}}[\])}}])",
            rf"^(?:{_EARLY}{_TIME}{_TO}{_TIME}|{_TIME}{_TO}{_TIME} ?[:|]\D|\d+\.\d\d+ +\d+\.\d\d+(?!\S))",
            rf"^(?:{_EARLY}{_CLOCK}|\d\d:\d\d:\d\d\S*) +[^\sa-z]|^0?0:00\s|^{_HEADING % _EARLY}(?:\n| [A-Z][a-z])",
        )
    ),
    re.MULTILINE,
)
# Times as a sentence might have them, which count where line after line does.
_STAMPED_LINE = re.compile(
    "|".join(
        (
            rf"^(?:{_HEADING % ''}$|{_EARLY}{_TIME}\s|{_TIME}{_TO}{_TIME})",
            r"^(?:\d{1,12} +\d{4,12}(?!\S)|\d+([,;|])\d+\1\D)",
            r"\d\.\d{1,20}(?: +|[,;|] ?)\d{1,6}\.\d",
        )
    )
)
_FEWEST_STAMPED = 1 / 4  # of the lines; a heading may have a few below it
_MARKUP = re.compile(
    "|".join(
        (
            r"\A(?:<[?!]|\{\s*[\"'\\]|\[\s*\{)",  # XML, RTF, JSON
            r"\A<(?i:speak|html|body|div|p|tt|tei|xml|doc|document|text|transcript)[ >]",  # which no annotator's tag is
            r"\A<(\w+)(?: [^<>]*)?>\s*<(\w+)[ >](?s:.*)</\2>\s*</\1>\Z",  # an element of elements
            r"\A(?:WEBVTT|File type = |\[Script Info\]|@UTF8|@Begin|#!MLF!#|version https://git-lfs)",
            r"<\w+ [^<>]{0,200}\b(?i:start|begin|end|dur|time)\w*=[\"']",
            r"^#\n\s*\d",  # the end of Festival's header
            r"\w-\w{1,9}\+\w{1,9}(?:[=/@]|$)",  # a phone in its context, as HTS and HTK write it
        )
    ),
    re.MULTILINE,
)
_SPEAKER = re.compile(r"^\[SPEAKER_\d+\]: ", re.MULTILINE)  # WhisperX's
_FIRST_TO_LAST_SAMPLE = re.compile(r"(?:0 \d{4}|\d{1,9} \d{5,9}) (\D.*)")  # as TIMIT opens each sentence
_TEXT_FIELD = re.compile(r"^(?:text|transcript|transcription) ?:[ \t]*(\S.*)", re.IGNORECASE | re.MULTILINE)
_FIELDS = re.compile(r"\w[\w ]{0,20}:[ \t].*\n\w[\w ]{0,20}:[ \t]")
_NOT_PLAIN = re.compile(r"[\n\t<{+#\x15]|^[\d(\[]|\d(?:[:.]\d|m?s\b)|[=:] ?\d")
_WORDS = re.compile(
    r"[^\W\d_]{2} [^\W\d_]{1,20},? [^\W\d_]{2}|\d\t[^\W\d_]{1,20} [^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{4}"
    r"|<w[ >]|\b[Ww]ords?\b"
)


def spoken(text: str) -> str | None:
    """The words of a transcript, or None if it holds times or markup that cannot be taken out."""
    if not _NOT_PLAIN.search(text):  # as nearly all are
        return text
    if sentence := _FIRST_TO_LAST_SAMPLE.fullmatch(text):
        return sentence[1].strip()
    if _FIELDS.match(text) and len(fields := _TEXT_FIELD.findall(text)) == 1:  # as LRS has `Text:` and `Conf:`
        text = fields[0]
    text = _SPEAKER.sub("", text).strip()
    if _STAMP.search(text) or _MARKUP.search(text):
        return None
    lines = [line for line in map(str.strip, text.split("\n")) if line] if "\n" in text else []
    stamped = sum(_STAMPED_LINE.search(line) is not None for line in lines)
    return None if stamped > 1 and stamped >= _FEWEST_STAMPED * len(lines) else text


def is_sentence(text: str) -> bool:
    """Whether text is several words, or several letters of a script that is written without spaces."""
    words = sum(any(map(str.isalpha, word)) for word in text.split())
    return words > 1 or sum(letter >= FIRST_UNSPACED and letter.isalpha() for letter in text) > 3


def has_words(head: str) -> bool:
    """Whether the start of a file in any format is text, with running words or a field for words in it."""
    return 10 * head.count("\ufffd") < len(head) and _WORDS.search(head.replace("\0", "")) is not None
