"""One clip against its record: which of its values hold, and what it lacks."""

from collections.abc import Mapping

from msgspec.structs import replace

from melmill.audio.versions import is_current
from melmill.building import sources
from melmill.building.definitions import Definitions
from melmill.building.hearing import hear
from melmill.building.listing import row_hash
from melmill.building.recordings import File
from melmill.building.task import ROUNDING, ClipTask, file_error, mark_failed
from melmill.corpus.clip import Clip
from melmill.errors import ClipError
from melmill.features.columns import Absent
from melmill.store.records import Record, Value, key_of

_OTHER_TEXT = -1  # the `inputs` of a value that was made from another transcript, which match nothing


def new_record(clip: Clip, path: str, file: File) -> Record:
    """What the corpus and the file system say of a clip."""
    extra = {name: cell for name, cell in clip.extra.items() if cell is not None} if clip.extra else {}
    text = None if clip.heard else clip.text
    said = clip.speaker, text, clip.start, clip.end, clip.container_clock, clip.channel, row_hash(clip)
    serial = key_of(f"{clip.id} {file.size} {file.mtime}")  # unlike that of an earlier clip of this id
    return Record(clip.id, path, *said, None, serial, file.size, file.mtime, file.stamp, file.content, extra=extra)


def is_same_stretch(clip: Clip, old: Record) -> bool:
    """Whether a record is of the samples of its file that a clip is. Only a record knows if it runs past `longest`."""
    end = clip.end
    if clip.longest and end is None and (old.end == clip.longest or old.seconds > clip.longest + ROUNDING):
        end = clip.longest
    return (clip.start, end, clip.container_clock, clip.channel) == stretch(old)


def stretch(record: Record) -> tuple:
    return record.start, record.end, record.container_clock, record.channel


class Comparison:
    """Sorts the values that `old`, a record of the same audio, has for a clip into the clip's new `record`.

    Attributes
    ----------
    task
        What is left to do, if anything.
    bereft
        A column whose value was served, and whose files have gone.
    """

    def __init__(
        self, clip: Clip, record: Record, old: Record | None, definitions: Definitions, side_files: sources.SideFiles
    ) -> None:
        self._clip, self._record, self._old = clip, record, old
        self._definitions, self._side_files = definitions, side_files
        self._keys: dict[str, Value] = {}  # the `inputs` and `stamp` that each value must have
        self._failure: tuple[ClipError, str] | None = None
        self.bereft: str | None = None
        if old is not None:
            self._inherit(old)
        for name in definitions.in_order:
            value = record.values.pop(name, None) or record.aside.pop(name, None)
            if value is not None or name in definitions.computed:
                self._sort(name, value)
            if name == definitions.text_column and not record.own_text:
                hear(record, name)
                self._clip = replace(clip, text=record.text, heard=True)
        if self._failure:
            mark_failed(record, self._failure[0], definitions.computed, self._failure[1])
        self.task = None if self._failure else self._task()

    def _inherit(self, old: Record) -> None:
        record, definitions = self._record, self._definitions
        record.format, record.sample_rate, record.channels = old.format, old.sample_rate, old.channels
        record.end, record.seconds, record.levels = old.end, old.seconds, old.levels
        record.decoder, record.repairs = old.decoder, old.repairs
        record.values, record.aside = dict(old.values), dict(old.aside)
        if old.failed_column is not None and old.failed_column not in definitions.computed:
            record.cause, record.detail, record.failed_column = old.cause, old.detail, old.failed_column
        for values in record.holdings if (record.text or None) != (old.own_text or None) else ():
            for name in [name for name in values if definitions.features[name].reads_text]:
                values[name] = replace(values[name], inputs=_OTHER_TEXT, stamp=sources.UNTRUSTED)

    def _sort(self, name: str, value: Value | None) -> None:
        record, key = self._record, None
        try:
            key, value = self._key(name, value)
            self._keys[name] = key
        except (ClipError, OSError) as error:
            if name in self._definitions.computed and not self._failure:
                self._failure = file_error(error.filename, error) if isinstance(error, OSError) else error, name
        if value is None:
            return
        has_needs = all(map(record.values.__contains__, self._definitions.features[name].needs))
        # A value that is rounder than its column is replaced if the build computes that, and withheld if not.
        wanted = self._definitions.features[name].encoding
        is_fine = name in self._definitions.computed or value.encoding in (None, wanted)
        if key and key.inputs == value.inputs and has_needs and is_fine:
            if value.stamp != key.stamp:
                value = replace(value, stamp=key.stamp, any_speaker=key.any_speaker)
            record.values[name] = value
            return
        record.aside[name] = value
        was_served = self._old is not None and name in self._old.values and value.inputs != _OTHER_TEXT
        was_served &= self._old is None or self._old.heard is None or self._old.text == record.text
        if was_served and (key is None or (key.inputs != value.inputs and self._files_have_gone(name))):
            self.bereft = self.bereft or name

    def _key(self, name: str, value: Value | None) -> tuple[Value, Value | None]:
        """The key that a value of this column must have, and `value`, under that key if its own means the same."""
        if (feature := self._definitions.checker(name)) is None:
            if value is not None and value.inputs:
                raise ClipError("inputs unknown", f"{name} cannot be set up to look for its files")
            return Value(), value
        clip, old = self._clip, self._old
        inputs, paths = self._definitions.inputs(name, feature, clip), feature.files(clip)
        if inputs is None and not paths:
            return Value(), value
        stamp = self._side_files.stamp(inputs, paths)
        if value is not None and sources.same_stamp(stamp, value.stamp):
            return Value(inputs=value.inputs, stamp=stamp, any_speaker=value.any_speaker), value

        def content(inputs: object) -> int:
            return self._side_files.content([inputs, found] if (found := feature.findings(clip)) else inputs, paths)

        key = Value(inputs=content(inputs), stamp=stamp, any_speaker=None if feature.reads_speaker(clip) else True)
        if value and old and old.speaker != clip.speaker and key.any_speaker:
            as_before = content(self._definitions.inputs(name, feature, replace(clip, speaker=old.speaker)))
            value = replace(value, inputs=key.inputs) if value.inputs == as_before else value
        return key, value

    def _files_have_gone(self, name: str) -> bool:
        column = self._definitions.column(name)
        if column is None or not column.feature.reads_files:
            return False
        return all(look.outward is None for look in self._side_files.looks(column.feature.files(self._clip)))

    def _task(self) -> ClipTask | None:
        record, computed, keys = self._record, self._definitions.computed, self._keys
        if not record.levels:
            return ClipTask(self._clip, record, {name: keys[name] for name in computed}, looks=self._looks(keys))
        todo, narrow = self._todo(), []
        for name, column in computed.items():
            if name not in todo and column.info.encoding and not record.values[name].encoding:
                narrow.append(name)
        doubted = any(record.holdings) and not is_current(record.decoder or "")
        if not todo and not narrow and not doubted:
            return None
        clip = replace(self._clip, end=record.end)
        spare = [
            name
            for name, key in todo.items()
            if (value := record.aside.get(name)) and value.inputs == key.inputs
            if value.encoding == computed[name].info.encoding
        ]
        audio = filter(None, (self._definitions.features[name].audio for name in [*record.values, *record.aside]))
        origins = list({(each.track, each.channel if clip.channel is None else clip.channel) for each in audio})
        redo = {name: keys[name] for name in computed} if doubted else None
        return ClipTask(clip, record, todo, spare, narrow, origins, redo, self._looks(redo or todo))

    def _todo(self) -> dict[str, Value]:
        """What is missing or stored too roughly. What is made from a rounded value is made from it afresh."""
        values, computed = self._record.values, self._definitions.computed
        todo = set()
        for name, column in reversed(computed.items()):
            if name in todo or name not in values or values[name].encoding not in (None, column.info.encoding):
                rounded = (other for other in column.info.needs if other in values and values[other].encoding)
                todo |= {name, *(other for other in rounded if not isinstance(computed[other].feature, Absent))}
        return {name: self._keys[name] for name in computed if name in todo}

    def _looks(self, todo: Mapping[str, Value]) -> dict[str, list[sources.Look]]:
        computed = self._definitions.computed
        names = (name for name, key in todo.items() if key.inputs and name in computed)
        return {name: self._side_files.looks(computed[name].feature.files(self._clip)) for name in names}
