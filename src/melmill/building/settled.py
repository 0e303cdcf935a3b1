"""Which clips need no closer look, told from whole columns. On most reruns that is nearly all of them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from melmill.audio.versions import is_current
from melmill.building.definitions import Definitions
from melmill.building.listing import row_hashes
from melmill.building.recordings import stamps_of
from melmill.building.sources import UNTRUSTED, SideFiles
from melmill.corpus.clip import Clip
from melmill.store.arrays import is_present, to_numpy
from melmill.store.tables import ASIDE_PREFIX, VALUE_PREFIX, field_of, numbers_of


def is_settled(stored: pa.Table, clips: Sequence[Clip], definitions: Definitions, side_files: SideFiles) -> np.ndarray:
    """For each clip, beside its row of the index: whether it has all that it should, and no input looks changed.

    It may say no where the answer is yes, but never the reverse.
    """
    columns = stored.column_names
    if definitions.redefined or any(VALUE_PREFIX + name not in columns for name in definitions.computed):
        return np.zeros(len(clips), bool)
    stamps, listed = np.array(stamps_of(clip.path for clip in clips)), row_hashes(clips)
    settled = (stamps == to_numpy(stored["stamp"])) & (stamps != UNTRUSTED)
    settled &= (listed == to_numpy(stored["listed"])) & (listed != 0)
    settled &= ~to_numpy(stored["hidden"]) & ~is_present(stored["cause"])
    for name in (name for name in columns if name.startswith(ASIDE_PREFIX)):
        settled &= ~is_present(stored[name])
    decoders = stored["decoder"].combine_chunks().dictionary_encode("encode")
    current = np.array([is_current(each or "") for each in decoders.dictionary.to_pylist()])
    settled &= current[to_numpy(decoders.indices)]

    for name, info in definitions.features.items():
        values, feature = stored[VALUE_PREFIX + name], definitions.checker(name)
        present = is_present(values)
        if name in definitions.computed:
            settled &= present & (is_present(field_of(values, "encoding")) == bool(info.encoding))
            settled &= len(set(field_of(values, "encoding").unique().to_pylist()) - {None, info.encoding}) == 0
        if feature is None:
            settled &= ~present | (numbers_of(values, "inputs") == 0)
        elif feature.has_side_inputs:
            inputs, stamps = numbers_of(values, "inputs"), numbers_of(values, "stamp")
            for at in np.flatnonzero(settled & present).tolist():
                own, paths = definitions.inputs(name, feature, clips[at]), feature.files(clips[at])
                stamp = side_files.stamp(own, paths)
                settled[at] = not inputs[at] if own is None and not paths else UNTRUSTED != stamp == stamps[at]
    return settled
