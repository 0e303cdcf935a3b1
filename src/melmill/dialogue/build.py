"""`build_dialogues`: check everything, then run the steps."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from melmill.dialogue.encode import encode, encode_offline
from melmill.dialogue.output import LISTS, OTHER_FILES, STEPS, TRAIN, Basis, counted, read_basis, take_over
from melmill.dialogue.plan import Lines, plan, plan_offline
from melmill.dialogue.run import Progress, Run, Summary
from melmill.dialogue.settings import MODEL_CHUNK_SIZE, Settings, changed, given_tokens
from melmill.dialogue.sounds import NoiseLibrary, list_noise
from melmill.dialogue.source import read_input, utf8
from melmill.dialogue.splice import splice
from melmill.dialogue.tokenizer import Tokenizer
from melmill.dialogue.tokens import tokens, tokens_offline
from melmill.dialogue.tower import CONFIG_FOLDER, Tower, checkpoint_model, find_model
from melmill.errors import ClipError, CorpusError, MelmillError, SettingError, unknown
from melmill.export.folder import output_folder
from melmill.extras import require
from melmill.features.encoders.device import check_torch_device
from melmill.files import user_path
from melmill.remote import local

PathLike = str | os.PathLike[str]
Work = dict[str, Callable[[], int]]  # each step returns the number of records that came through it


def build_dialogues(
    source: PathLike,
    out: PathLike,
    *,
    noise: PathLike | None = None,
    checkpoint: PathLike | None = None,
    tokenizer: PathLike | None = None,
    encoder: PathLike | None = None,
    steps: str | Iterable[str] = STEPS,
    jobs: int | None = None,
    device: str = "cpu",
    prune: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Summary:
    """Turn dialogues into samples that Audio-Interaction's trainer reads from `out`.

    A record that cannot be used is listed in the summary's `failed`, and the rest are finished. Anything that stops
    the whole run raises a `MelmillError`, and changes nothing. Running again redoes only what has changed.

    Parameters
    ----------
    source
        A JSON Lines file with one dialogue on each line.
    out
        Gets `train.jsonl`, `tokens.json`, `wavs/`, `features/` and `steps/`.
    noise
        A folder of background recordings.
    checkpoint
        Audio-Interaction's checkpoint folder, for its tokenizer and audio tower.
    tokenizer, encoder
        A folder or hub name to use in place of the checkpoint's. The encoder is Qwen2.5-Omni or Whisper.
    steps
        Any of "plan", "splice", "encode" and "tokens". Each reads the file that the one before left in `out/steps`.
    jobs
        Threads. By default, one for each core.
    device
        Where the encoder runs: "cpu", "cuda" or "cuda:N".
    prune
        Go on even if over a tenth of the earlier records would be withdrawn.
    progress
        Called now and then with what is being worked on, the number done and the number to do.
    **settings
        `chunk_size`, `min_noise` and `max_noise` (frames of 40 ms); `max_length` (tokens); `seed`, `system_prompt`,
        `mel_floor`, `turn_map`, `eval_share`, `offline`; and `tokens`, a dict from special tokens' names to ids.

    Examples
    --------
    >>> summary = build_dialogues("talks.jsonl", "out", noise="noise", checkpoint="checkpoint", max_noise=40)
    >>> summary.clips, summary.failed
    """
    path, root = user_path(source).absolute(), user_path(local(out, "name a folder")).resolve()
    chosen = _chosen_steps([steps] if isinstance(steps, str) else list(steps))
    _check_place(root)
    with output_folder(root, "dialogue", prune=prune) as folder:
        folder.advice = ". To build on an edited step, give --step for each of those after it"
        take_over(folder)
        basis = None if "plan" in chosen else read_basis(root)
        run = Run(folder, _settings(settings, basis), jobs, progress or (lambda *_: None), Summary())
        if run.settings.offline and (chosen == ["splice"] or noise):
            raise SettingError("offline samples have no noise and are not spliced; leave out --noise and --step splice")
        if run.settings.chunk_size != MODEL_CHUNK_SIZE and not run.settings.offline:
            run.summary.warnings.append(
                f"chunks are {run.settings.chunk_size} frames, but Audio-Interaction's model takes {MODEL_CHUNK_SIZE};"
                " its trainer needs the same change"
            )

        work: Work = {}
        lines = read_input(path) if "plan" in chosen else []
        if "plan" in chosen or "splice" in chosen:
            work |= _audio_steps(run, lines, path.parent, noise or (basis.noise if basis else None))
        if "encode" in chosen:
            work["encode"] = _encode_step(run, encoder, checkpoint, device)
        if "tokens" in chosen:
            work["tokens"] = _tokens_step(run, tokenizer, checkpoint, given_tokens(settings))
        _carry_out(run, {step: work[step] for step in chosen if step in work})
    run.summary.failed.sort(key=lambda failure: failure.line)
    return run.summary


def _carry_out(run: Run, work: Work) -> None:
    folder, summary = run.folder, run.summary
    for step in STEPS:
        if step in work:
            if step == "encode":
                folder.check(so_far=True)  # before the slow part
            summary.clips = work[step]()
            if not summary.clips and not summary.failed:
                raise CorpusError(f"no record in {folder.root} has come this far; run the earlier steps again")
            if not summary.clips:
                return
            # Records move between lines and are reworded, so only their number tells of a loss.
            folder.count(list(map(str, range(summary.clips))), summary.failed, group=counted(step))
        elif step == "splice" and run.settings.offline:
            continue
        elif folder.changed:
            run.outdated.add(step)
            folder.keep(OTHER_FILES[step])
            for name in LISTS[step]:
                folder.claim(name)
        else:
            folder.keep(LISTS[step] + OTHER_FILES[step])
    folder.publish()


def _check_place(root: Path) -> None:
    utf8(str(root))
    for path in root.glob("[!.]*.jsonl"):
        if path.name != TRAIN:
            raise MelmillError(
                f"the trainer would read {path} as samples, like every .jsonl file in that folder;"
                " move it or choose another output folder"
            )


def _chosen_steps(names: list[str]) -> list[str]:
    for name in names or [""]:
        if name not in STEPS:
            raise SettingError(unknown("step", name, STEPS))
    return [step for step in STEPS if step in names]


def _settings(changes: dict[str, Any], basis: Basis | None) -> Settings:
    if basis is None:
        return changed(Settings(), changes)
    settings = changed(Settings(chunk_size=basis.chunk_size, offline=basis.offline), changes)
    for name in ("chunk_size", "offline"):
        if getattr(settings, name) != (planned := getattr(basis, name)):
            raise SettingError(f"the plan was made with {name}={planned}; keep that, or run the plan step too")
    return settings


def _audio_steps(run: Run, lines: Lines, home: Path, noise: PathLike | None) -> Work:
    if run.settings.offline:
        return {"plan": lambda: plan_offline(run, lines, home)}
    if not noise:
        raise SettingError("give --noise, a folder of background recordings to put between the turns")
    folder = user_path(noise).resolve()
    if run.folder.root.is_relative_to(folder):
        raise SettingError(f"{run.folder.root} is in the noise folder and would become noise; choose another")
    paths = list_noise(folder, run.summary.warnings)
    library = cache(lambda: NoiseLibrary(run, folder, paths))
    return {"plan": lambda: plan(run, lines, home, library()), "splice": lambda: splice(run, library())}


def _encode_step(run: Run, encoder: PathLike | None, checkpoint: PathLike | None, device: str) -> Callable[[], int]:
    require("encoders", "the encode step")
    check_torch_device(device)
    model = find_model(os.fspath(encoder)) if encoder else checkpoint_model(_checkpoint(checkpoint, "--encoder"))
    tower = Tower(model, run.settings, device)
    return lambda: (encode_offline if run.settings.offline else encode)(run, tower)


def _tokens_step(
    run: Run, name: PathLike | None, checkpoint: PathLike | None, given: Collection[str]
) -> Callable[[], int]:
    is_checkpoints = not name or (user_path(name) / CONFIG_FOLDER).is_dir()
    name = name or _checkpoint(checkpoint, "--tokenizer")
    require("encoders", "the tokens step")
    tokenizer = Tokenizer(os.fspath(name), run.settings.tokens, None if is_checkpoints else given)
    try:
        prompt = tokenizer(run.settings.system_prompt)
    except ClipError as error:
        raise SettingError(f"the system prompt cannot be used: {error.detail}") from None
    return lambda: (tokens_offline if run.settings.offline else tokens)(run, tokenizer, prompt)


def _checkpoint(checkpoint: PathLike | None, instead: str) -> Path:
    if not checkpoint:
        raise SettingError(f"give --checkpoint or {instead}; only `--step plan --step splice` runs without a model")
    if not (folder := user_path(checkpoint).absolute()).is_dir():
        raise SettingError(f"the checkpoint {folder} is not a folder; name the one that holds tokenizer.json")
    return folder
