"""Stores and loaders in transformers' Trainer, accelerate and Lightning, alone and on two ranks."""

import json
import os
import socket
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch

import melmill
from melmill.augment import Gain, SpecAugment, Speed
from melmill.errors import SettingError
from melmill.torch import DataCollator, loader
from melmill.torch.labels import tokenizer_of

accelerate = pytest.importorskip("accelerate")
lightning = pytest.importorskip("lightning")
transformers = pytest.importorskip("transformers")

from melmill.torch import Seq2SeqTrainer, Trainer  # noqa: E402

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def arguments(folder, **settings):
    usual = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "per_device_train_batch_size": 3}
    return transformers.Seq2SeqTrainingArguments(folder, **usual | settings)


def texts(tokenizer, labels):
    return [tokenizer.decode([id for id in row if id >= 0], skip_special_tokens=True) for row in labels.tolist()]


def trained(trainer, **options):
    """The texts of each batch that the model trains on."""
    seen = []

    def note(model, args, inputs):
        if model.training:
            assert inputs.keys() >= {"input_features", "attention_mask", "labels"}
            seen.append(texts(tokenizer_of(trainer.processing_class), inputs["labels"]))

    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    trainer.train(**options)
    return seen


def stock(model, args, tokenizer, **options):
    processor = transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer)
    collator = DataCollator(model, processor)
    return transformers.Seq2SeqTrainer(model, args, data_collator=collator, processing_class=processor, **options)


def flat(batches):
    return sorted(item for batch in batches for item in batch)


@pytest.mark.parametrize("kind", ["store", "mix", "stock"])
def test_trainer_resumes_to_the_same_weights(spoken, tokenizer, tiny_whisper, tmp_path, kind):
    def make():
        data = spoken if kind == "store" else loader([spoken[:2], spoken[2:]], weights=[1, 1], max_clips=3)
        args = arguments(tmp_path, max_steps=9, save_strategy="steps", save_steps=5, learning_rate=0.01)
        model = tiny_whisper(dropout=0.1)
        if kind == "stock":
            return stock(model, args, tokenizer, train_dataset=spoken)
        return Seq2SeqTrainer(model, args, train_dataset=data, processing_class=tokenizer)

    whole, resumed = make(), make()
    seen = trained(whole)
    assert seen[:4] != seen[4:8]
    assert kind == "mix" or flat(seen[:4]) == flat(seen[4:8]) == sorted(spoken.ids)
    assert trained(resumed, resume_from_checkpoint=str(tmp_path / "checkpoint-5")) == seen[5:]
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_the_stock_trainer_groups_by_length_and_evaluates(spoken, tokenizer, tiny_whisper, tmp_path):
    args = arguments(
        tmp_path, train_sampling_strategy="group_by_length", num_train_epochs=1, predict_with_generate=True
    )
    scored = []
    trainer = stock(
        tiny_whisper(),
        args,
        tokenizer,
        train_dataset=spoken[:8],
        eval_dataset=spoken[8:],
        compute_metrics=lambda result: scored.extend(texts(tokenizer, result.label_ids)) or {},
    )
    lengths = trainer.get_train_dataloader().get_sampler().lengths
    assert lengths == [len(clip["whisper"]) for clip in spoken[:8]] and flat(trained(trainer)) == sorted(spoken.ids[:8])
    assert trainer.evaluate()["eval_loss"] > 0 and sorted(scored) == sorted(spoken.ids[8:])


def test_the_stock_trainer_gives_a_ctc_model_what_its_processor_would(waves, tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({c: n for n, c in enumerate(["<pad>", *"|efghilnorstuvwx"])}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"))
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.Wav2Vec2Config(conv_dim=[2] * 7, num_conv_pos_embedding_groups=1, **sizes)
    model, clips = transformers.Wav2Vec2ForCTC(config), waves[:4]
    args = arguments(tmp_path, max_steps=1, train_sampling_strategy="group_by_length")
    trainer = transformers.Trainer(model, args, DataCollator(model, tokenizer), clips, processing_class=extractor)
    trainer.train()
    inputs = extractor([clip["audio"] for clip in clips], sampling_rate=16000, padding=True, return_tensors="pt")
    labels = tokenizer(clips.ids, padding=True, return_tensors="pt").input_ids
    with torch.no_grad():
        expected = model.eval()(**inputs, labels=labels.masked_fill(labels == 0, -100)).loss
    assert trainer.evaluate(clips)["eval_loss"] == pytest.approx(float(expected), rel=1e-4)


def test_augmented_training_resumes_and_evaluation_is_clean(spoken, waves, tokenizer, tiny_whisper, tmp_path):
    def make(*augment):
        data = loader(waves[:4], "whisper", max_clips=2, augment=augment)
        args = arguments(tmp_path, max_steps=4, save_strategy="steps", save_steps=3, learning_rate=0.01)
        trainer, heard = Seq2SeqTrainer(tiny_whisper(), args, train_dataset=data, processing_class=tokenizer), []
        trainer.model.register_forward_pre_hook(lambda *call: heard.append(call[2]["input_features"]), with_kwargs=True)
        return trainer, heard

    (whole, heard), (resumed, again) = (make(Speed(), Gain(), SpecAugment()) for _ in range(2))
    whole.train()
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-3"))
    assert len(again) == 1 and torch.equal(again[0], heard[3])
    assert len({float(clip.sum()) for batch in heard for clip in batch}) == 8  # each epoch draws afresh
    assert whole.evaluate(waves[4:6])["eval_loss"] == pytest.approx(whole.evaluate(spoken[4:6])["eval_loss"])
    torch.testing.assert_close(heard[-2], heard[-1])


def test_trainers_strategies_need_no_value_read(spoken, tokenizer, tiny_whisper, tmp_path, monkeypatch):
    def batches(strategy):
        args = arguments(tmp_path, train_sampling_strategy=strategy, per_device_train_batch_size=2)
        with monkeypatch.context() as patch:
            patch.delattr("melmill.store.values.ShardReader.read")
            made = Trainer(
                tiny_whisper(), args, train_dataset=spoken, processing_class=tokenizer
            ).get_train_dataloader()
        return [texts(tokenizer, batch["labels"]) for batch in made]

    def spread(batches):
        return max(np.ptp(spoken.take(batch).seconds) for batch in batches)

    assert spread(batches("group_by_length")) < 0.3 < spread(batches("random"))  # four neighbours span 0.28 s
    assert [text for batch in batches("sequential") for text in batch] == spoken.ids


def test_whisper_generates_in_each_clips_language(spoken, tokenizer, tiny_whisper, tmp_path, monkeypatch):
    model, args = tiny_whisper(), arguments(tmp_path, predict_with_generate=True)
    asked, generate = [], model.generate
    monkeypatch.setattr(model, "generate", lambda **inputs: asked.append(inputs["language"]) or generate(**inputs))
    result = Seq2SeqTrainer(model, args, processing_class=tokenizer).predict(loader(spoken[:3], batch_seconds=1))
    assert asked == [["<|en|>", "<|de|>", "<|en|>"]]
    assert texts(tokenizer, result.label_ids) == spoken.ids[:3] and len(result.predictions) == 3


def test_a_column_of_classes_is_the_labels(spoken, tiny_whisper, tmp_path):
    model = tiny_whisper("WhisperForAudioClassification", num_labels=3)
    assert Trainer(model, arguments(tmp_path)).predict(spoken[:5]).label_ids.tolist() == [0, 1, 2, 0, 1]


def test_a_trainer_of_ones_own_resumes_with_a_loader(spoken, tokenizer, tiny_whisper, tmp_path):
    class Own(transformers.Trainer):
        def get_train_dataloader(self):
            return loader(spoken[:6], max_clips=2, labels=tokenizer, model=self.model)

    def make():
        return Own(
            tiny_whisper(),
            arguments(tmp_path, max_steps=7, save_strategy="steps", save_steps=4),
            processing_class=tokenizer,
        )

    seen = trained(make())
    assert trained(make(), resume_from_checkpoint=str(tmp_path / "checkpoint-4")) == seen[4:]


def test_what_cannot_work_says_what_to_write(spoken, tokenizer, tiny_whisper, tmp_path):
    model, args = tiny_whisper(), arguments(tmp_path)
    with pytest.raises(SettingError, match=r"import that from melmill\.torch"):
        transformers.Trainer(model, args, train_dataset=loader(spoken, max_clips=2)).train()
    with pytest.raises(ValueError, match=r"data_collator=melmill\.torch\.DataCollator"):
        transformers.Trainer(model, args, train_dataset=spoken).train()
    with pytest.raises(SettingError, match="transform="):
        Trainer(model, args, train_dataset=spoken, data_collator=list).train()
    with pytest.raises(SettingError, match="share them again"):
        accelerate.data_loader.BatchSamplerShard(loader(spoken, max_clips=2).batch_sampler, 2)
    rows = [{"path": f"{id}.wav", "text": id, "split": split} for id, split in [("one", "train"), ("two", "test")]]
    (listed := Path(spoken.path).with_name("splits.jsonl")).write_text("\n".join(map(json.dumps, rows)))
    melmill.build(listed, tmp_path / "store", ["whisper"])
    with pytest.raises(SettingError, match=r"keeps from training \(1 test\)"):
        DataCollator(model)([melmill.open(tmp_path / "store")[0]])
    own = transformers.Trainer(
        model, args, train_dataset=spoken, data_collator=lambda clips: {"n": torch.tensor(len(clips))}
    )
    assert [batch["n"] for batch in own.get_train_dataloader()] == [3, 3, 3, 2]


class Noting(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen, self.checked = torch.nn.Linear(80, 1), [], []

    def training_step(self, batch):
        self.seen.append(batch["id"])
        return self.layer(batch["whisper"]["input_features"].mean(2)).sum()

    def validation_step(self, batch):
        self.checked.append(batch["id"])
        self.log("frames", batch["whisper_lengths"].float().mean(), sync_dist=True)

    def predict_step(self, batch):
        return batch["id"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "when", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}, {"save_on_train_epoch_end": False}]
)
def test_lightning_resumes_from_any_checkpoint(spoken, tmp_path, when):
    def fit(callbacks=(), **options):
        model = Noting()
        trainer = lightning.Trainer(
            max_epochs=3, callbacks=list(callbacks), enable_checkpointing=bool(callbacks), **QUIET
        )
        trainer.fit(model, loader(spoken[:5], max_clips=2), loader(spoken[5:6], max_clips=2, shuffle=False), **options)
        return model.seen

    seen, plain = (
        fit([lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)]),
        loader(spoken[:5], max_clips=2),
    )
    assert seen == [batch["id"] for _ in range(3) for batch in plain]
    for step in (3, 4, 6) if "every_n_train_steps" in when else (3, 6):
        assert fit(ckpt_path=tmp_path / f"step={step}.ckpt") == seen[step:]


@pytest.mark.filterwarnings("ignore")
def test_lightning_predicts_with_a_loader_from_a_hook_or_not(spoken):
    class Data(lightning.LightningDataModule):
        def predict_dataloader(self):
            return loader(spoken, max_clips=4, shuffle=False)

    for data in Data(), Data().predict_dataloader():
        assert flat(lightning.Trainer(**QUIET).predict(Noting(), data)) == sorted(spoken.ids)


def test_fabric_keeps_a_restored_place(spoken):
    plain, restored = loader(spoken, max_clips=4), loader(spoken, max_clips=4)
    restored.load_state_dict(plain.state_dict() | {"epoch": 2, "done": 1})
    plain.set_epoch(2)
    batches = lightning.Fabric(accelerator="cpu").setup_dataloaders(restored)
    seen, expected = ([batch["id"] for _ in range(2) for batch in each] for each in (batches, plain))
    assert seen == expected[1:]


def test_accelerate_moves_a_prepared_loaders_batches(spoken, monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "meta")
    accelerator, batches = accelerate.Accelerator(cpu=True), loader(spoken, max_clips=4)
    assert not next(iter(batches))["whisper"]["input_features"].is_meta
    assert accelerator.prepare(batches) is batches and batches.dataset[3]["id"] == spoken.ids[3]
    for each in batches, accelerator.skip_first_batches(batches, 1):
        assert next(iter(each))["whisper"]["input_features"].is_meta


def with_accelerate(spoken, folder):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    batches, seen = accelerator.prepare(loader(spoken, max_clips=2)), {"epochs": [[], []], "synced": []}
    for epoch in seen["epochs"]:
        for batch in batches:
            epoch.append(batch["id"])
            with accelerator.accumulate():
                seen["synced"].append(accelerator.sync_gradients)
            if len(seen["synced"]) == 4:
                accelerator.save_state(folder / "state")
    accelerator.wait_for_everyone()
    accelerator.load_state(folder / "state")
    seen["restored"] = [batch["id"] for batch in batches]
    batches.set_epoch(1)
    seen["skipped"] = [batch["id"] for batch in accelerator.skip_first_batches(batches, 1)]
    assert batches.state_dict().items() >= {"epoch": 2, "done": 0}.items()
    singles = accelerator.prepare(loader(spoken, max_clips=1, shuffle=False))
    return seen | {"gathered": [accelerator.gather_for_metrics(batch["id"]) for batch in singles]}


def with_trainer(spoken, folder, tokenizer, model):
    def make(**options):
        sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 4, "ddp_backend": "gloo"}
        args = arguments(folder, max_steps=3, save_strategy="steps", save_steps=2, predict_with_generate=True, **sizes)
        return Seq2SeqTrainer(model(), args, train_dataset=spoken, processing_class=tokenizer, **options)

    scored = []
    trainer = make(compute_metrics=lambda result: scored.extend(texts(tokenizer, result.label_ids)) or {})
    seen = trained(trainer)
    trainer.evaluate(spoken)
    return {
        "epoch": seen,
        "resumed": trained(make(), resume_from_checkpoint=str(folder / "checkpoint-2")),
        "scored": scored,
    }


def with_stock_trainer(clips, folder, tokenizer, model, own):
    class Own(transformers.Trainer):
        def get_train_dataloader(self):
            return loader(clips, max_clips=2, labels=tokenizer, model=self.model)

    def make():
        options = {"per_device_train_batch_size": 2, "ddp_backend": "gloo", "num_train_epochs": 1}
        args = arguments(folder, save_strategy="steps", save_steps=1, **options)
        if own:
            return Own(model(), args, processing_class=tokenizer)
        return stock(model(), args, tokenizer, train_dataset=clips)

    seen = trained(make())
    assert trained(make(), resume_from_checkpoint=str(folder / "checkpoint-1")) == seen[1:]
    return seen


def as_rank(rank, folder, spoken, tokenizer, model):
    early = loader(spoken, max_clips=2), loader(spoken, max_clips=2, shuffle=False)  # as Lightning's users make them
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1"}
    os.environ.update({name: str(value) for name, value in place.items()})
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", timedelta(seconds=90), 2, rank)
    seen = {"accelerate": with_accelerate(spoken, folder), "trainer": with_trainer(spoken, folder, tokenizer, model)}
    for name, clips in ("stock", spoken[:8]), ("own", spoken[:7]):
        seen[name] = with_stock_trainer(clips, folder / name, tokenizer, model, name == "own")
    noting, options = Noting(), {"enable_checkpointing": False, "num_sanity_val_steps": 0} | QUIET
    lightning.Trainer(max_epochs=1, strategy="ddp", devices=2, **options).fit(noting, *early)
    (folder / f"{rank}.json").write_text(
        json.dumps(seen | {"lightning": {"epoch": noting.seen, "checked": noting.checked}})
    )


def test_two_ranks_see_each_clip_once_and_resume(spoken, tokenizer, tiny_whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo")))
    torch.multiprocessing.start_processes(as_rank, (tmp_path, spoken, tokenizer, tiny_whisper), 2, start_method="fork")
    ranks, clips = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)], sorted(spoken.ids)
    passes = [("trainer", "epoch"), ("lightning", "epoch"), ("lightning", "checked")]
    for first, second in [
        *([rank[user][name] for rank in ranks] for user, name in passes),
        *zip(*(rank["accelerate"]["epochs"] for rank in ranks), strict=True),
    ]:
        assert len(first) == len(second) == 3 and flat(first + second) == clips
    for name, count in ("stock", 8), ("own", 7):
        assert flat(ranks[0][name] + ranks[1][name]) == sorted(spoken.ids[:count])
    for rank in ranks:
        assert rank["trainer"]["resumed"] == rank["trainer"]["epoch"][2:] and rank["trainer"]["scored"] == spoken.ids
        own = rank["accelerate"]
        assert own["restored"] == own["skipped"] == own["epochs"][1][1:] != own["epochs"][0][1:]
        assert own["synced"] == [False, True, True] * 2 and flat(own["gathered"]) == clips
