"""Published corpora that are known by the names of their folders and files."""

import re
from collections.abc import Callable
from typing import NamedTuple

from melmill.corpus.folder import Folder, split_extension
from melmill.corpus.folder_names import split_of

Said = tuple[str, dict[str, str]]  # a text, and further columns


def _plain(text: str) -> Said:
    return text, {}


def _raw_and_normalised(cells: str) -> Said:
    raw, _, normalised = cells.partition("\t")
    return normalised.strip() or raw, {"raw_text": raw}


def _characters_and_pinyin(pairs: str) -> Said:
    words = pairs.split()
    return "".join(words[::2]), {"pinyin": " ".join(words[1::2])}


class Layout(NamedTuple):
    name: str
    audio: str  # how a recording's path ends, less the extension. Groups: speaker, and maybe id, subset, training, mic
    notes: str  # how the paths of the corpus's other files end
    transcripts: tuple[str, ...] = ()  # where a recording's own text may be, from its folder, with groups filled in
    list: str = ""  # or the same for a list of `id text` lines
    line: Callable[[str], Said] = _plain  # reads what follows the id there


_SUBSET = r"(?:(?P<subset>(?:train|dev|test)(?:-\w+){0,2})/)?"
_BOOK = r"(?P<speaker>\d+)/(?P<book>\d+)/"
_LIBRIVOX_NOTES = r"(?:books|chapters|speakers?)\.t(?:xt|sv)"

# Dates and other people's numbering look like these too, so without the corpus's folders the count of digits must fit.
LAYOUTS = (
    Layout(
        "LibriSpeech",
        rf"{_SUBSET}{_BOOK}(?P=speaker)-(?P=book)-(?(subset)\d+|\d{{4}})",
        rf"{_LIBRIVOX_NOTES}|\d+-\d+\.alignment\.txt",
        list="{speaker}-{book}.trans.txt",
    ),
    Layout(
        "LibriTTS",
        rf"{_SUBSET}{_BOOK}(?P=speaker)_(?P=book)_\d+_\d+",
        rf"{_LIBRIVOX_NOTES}|(?:\d+_\d+\.(?:book|trans)|reader_book|eval_sentences10)\.tsv",
        list="{speaker}_{book}.trans.tsv",
        line=_raw_and_normalised,
    ),
    Layout(
        "MLS",
        rf"{_SUBSET}(?P<audio>audio/)?{_BOOK}(?P=speaker)_(?P=book)_(?(audio)\d+|\d{{6}})",
        r"(?:metainfo|segments|handles)\.txt",
        list="../../../transcripts.txt",
    ),
    Layout(
        "VCTK",
        r"(?P<speaker>p\d{3}|s5)/(?P<id>(?P=speaker)_\d+)(?:_(?P<mic>mic[12]))?",
        r"(?:speaker-info|update)\.txt",
        transcripts=("../../txt/{speaker}/{id}.txt",),
    ),
    Layout(  # NLTK's sample has dr1-fvmh0 for DR1/FVMH0, and converted copies have SA1.WAV.wav
        "TIMIT",
        rf"{_SUBSET}(?:dr\d/|(?=dr\d-))(?P<speaker>(?:dr\d-)?[fm][a-z]{{3}}\d)/(?P<id>s[aix]\d+)(?:\.wav)?",
        r"doc/[^/]+|(?:prompts|spkrinfo|spkrsent|timitdic|sentences|allsenlist|allphonelist)(?:\.txt)?",
        transcripts=("{id}.TXT", "{id}.txt"),
    ),
    Layout(
        "CMU Arctic",
        r"cmu_us_(?P<speaker>[a-z]+)_arctic/(?:wav|orig)/[^/]+",
        r"cmu_us_[a-z]+_arctic/[^/]+/.+",
        list="../etc/txt.done.data",
    ),
    Layout(
        "AISHELL-1",
        rf"{_SUBSET}(?P<speaker>S\d{{4}})/BAC\d{{3}}(?P=speaker)W\d{{4}}",
        r"resource_aishell/[^/]+",
        list="../../../transcript/aishell_transcript_v0.8.txt",
    ),
    Layout(
        "AISHELL-3",
        rf"{_SUBSET}wav/(?P<speaker>SSB\d{{4}})/(?P=speaker)\d{{4}}",
        r"(?:spk[-_]info|phone_set|(?:prosody_)?label_train-set)\.txt",
        list="../../content.txt",
        line=_characters_and_pinyin,
    ),
    Layout(
        "JVS",
        r"(?P<speaker>jvs\d{3})/\w+/wav24kHz16bit/[^/]+",
        r"jvs\d{3}/\w+/lab/.+|(?:gender_f0range|duration|speaker_similarity\w*)\.(?:txt|csv)",
        list="../transcripts_utf8.txt",
    ),
    Layout(
        "VoiceBank-DEMAND",
        r"(?:clean|noisy)_(?P<set>(?P<subset>train|test)set(?:_\d\dspk)?)_wav/(?P<id>(?P<speaker>p\d{3})_\d+)",
        r"log_\w+\.txt",
        transcripts=("../{set}_txt/{id}.txt",),
    ),
    Layout(  # what it calls dev is for training
        "VoxCeleb",
        r"(?:(?:(?P<training>dev)|(?P<subset>test))/)?(?:(?:wav|aac|mp4)/)?(?P<speaker>id\d{5})/[\w-]{11}/\d{5}",
        r"vox[12]_meta\.csv",
    ),
)
_AUDIO = {layout.name: re.compile(rf"/{layout.audio}$", re.IGNORECASE) for layout in LAYOUTS}


def layout_of(folder: Folder) -> Layout | None:
    """The layout that a folder's audio follows, wherever in the corpus SOURCE is."""
    some = folder.audio[:: len(folder.audio) // 3 + 1]
    return next((layout for layout in LAYOUTS if any(groups_of(layout, folder, name) for name in some)), None)


def groups_of(layout: Layout, folder: Folder, name: str) -> dict[str, str] | None:
    """What the path of a recording says, if it follows the layout."""
    stem = split_extension(name)[0]
    found = _AUDIO[layout.name].search(folder.path + stem)
    return found and {"id": stem} | found.groupdict("")


def columns_of(groups: dict[str, str]) -> dict[str, str]:
    """The `split`, the `subset` where it says more (`dev-clean`), and the `mic`."""
    subset = "train" if groups.get("training") else groups.get("subset", "").lower()
    split = split_of(subset.partition("-")[0])
    columns = {"split": split, "subset": subset if subset != split else None, "mic": groups.get("mic")}
    return {name: value for name, value in columns.items() if value}


def notes_of(layouts: set[Layout]) -> re.Pattern[str]:
    """Finds the paths of files that come with these corpora and say nothing that a clip needs."""
    return re.compile(f"/(?:{'|'.join(layout.notes for layout in layouts) or '(?!)'})$", re.IGNORECASE)
