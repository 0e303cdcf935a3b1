import numpy as np
import pytest
import torch
import transformers
from support import EXAMPLES, noise, write_audio

import melmill
from melmill.errors import SettingError

SEANET = {"num_filters": 4, "hidden_size": 16, "codebook_size": 64, "sampling_rate": 8000}
MIMI = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8, "sliding_window": 40}
MIMI |= {"intermediate_size": 16, "codebook_dim": 8, "vector_quantization_hidden_dimension": 8, "num_quantizers": 4}
MIMI |= {"upsample_groups": 16, "upsampling_ratios": [5, 4, 4, 2], "layer_scale_initial_scale": 1.0}
DAC = {"encoder_hidden_size": 2, "decoder_hidden_size": 16, "downsampling_ratios": [2, 4, 5, 4], "n_codebooks": 4}
ENCODEC = SEANET | {"upsampling_ratios": [5, 4, 4, 2], "target_bandwidths": [0.6, 1.2]}
CODECS = {
    "mimi": ("MimiModel", SEANET | MIMI),
    "encodec": ("EncodecModel", ENCODEC),
    "encodec that looks ahead": ("EncodecModel", ENCODEC | {"use_causal_conv": False}),
    "dac": ("DacModel", DAC | {"codebook_size": 64, "sampling_rate": 8000}),
}


def small_codec(folder, name, config):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**config)).eval()
    for key, tensor in model.state_dict().items():
        if key.endswith(("embed", "embed_sum", "codebook.weight")):  # fresh codebooks are all zeros
            tensor.normal_(std=0.3)
        elif name == "DacModel" and tensor.ndim == 3 and key.endswith("weight"):
            tensor.normal_(std=0.7 * tensor[0].numel() ** -0.5)
        elif "lstm.bias" in key:
            tensor[len(tensor) // 4 : len(tensor) // 2] = 3  # it forgets little, so that a lost state would show
    model.save_pretrained(folder)
    return model


@torch.inference_mode()
def directly(model, samples):
    """Tokens as (frames, codebooks), and the sound of them."""
    if isinstance(model, transformers.DacModel):
        extractor = transformers.DacFeatureExtractor(sampling_rate=8000, hop_length=model.config.hop_length)
        samples = extractor(samples, sampling_rate=8000).input_values[0].ravel()
    codes = model.encode(torch.tensor(samples)[None, None]).audio_codes
    scales = {"audio_scales": [None]} if isinstance(model, transformers.EncodecModel) else {}
    return codes.flatten(0, -2).T.numpy(), model.decode(audio_codes=codes, **scales).audio_values.ravel().numpy()


@pytest.mark.parametrize("codec", CODECS)
def test_tokens_and_their_sound_are_the_models_own_however_a_clip_is_cut(codec, tmp_path, monkeypatch):
    monkeypatch.setattr("melmill.building.clipwork.LONG", 50_000)
    model = small_codec(tmp_path / "model", *CODECS[codec])
    clips = {str(count): noise(count, count, 1.0) for count in (100, 4000, 26_400, 26_401, 70_123)}
    for id, samples in clips.items():
        write_audio(tmp_path / f"corpus/{id}.wav", samples, 8000, subtype="FLOAT")
    asked = f"codec:model={tmp_path / 'model'},piece_seconds=2"
    assert not melmill.build(tmp_path / "corpus", tmp_path / "store", [asked, f"{asked},codebooks=1,as=first"]).failed
    store = melmill.open(tmp_path / "store")
    for id, samples in clips.items():
        tokens, sound = directly(model, samples)
        np.testing.assert_array_equal(store[id]["codec"], tokens)
        np.testing.assert_array_equal(store[id]["first"], tokens[:, :1])
        heard, rate = store.sound(id, "codec")
        assert (len(heard), rate, store[id]["codec"].dtype) == (len(samples), 8000, np.int16)
        np.testing.assert_allclose(heard[: len(sound)], sound[: len(heard)], atol=1e-4 * np.abs(sound).max())
    assert len(np.unique(tokens)) > 5


def test_real_mimi(hub_folder, tmp_path):
    model = transformers.MimiModel.from_pretrained(hub_folder("kyutai/mimi"))
    samples = melmill.load(EXAMPLES / "speech/linda/001.flac", 24000)[0]
    write_audio(tmp_path / "corpus/long.wav", samples, 24000, subtype="FLOAT")
    write_audio(tmp_path / "corpus/short.wav", samples[:5000], 24000)
    melmill.build(tmp_path / "corpus", tmp_path / "store", ["codec:bandwidth=1.1,piece_seconds=2"])
    store = melmill.open(tmp_path / "store")
    with torch.inference_mode():
        expected = model.encode(torch.tensor(samples)[None, None], num_quantizers=8).audio_codes[0].T
        sound = model.decode(expected.T[None]).audio_values.ravel()
    np.testing.assert_array_equal(store["long"]["codec"], expected)
    assert store.grid("long", "codec").frame_rate == 12.5

    batch = melmill.torch.Collate(store)([store["long"], store["short"]])
    assert batch["codec_lengths"].tolist() == [len(expected), 3] and (batch["codec"][1, 3:] == -100).all()

    np.testing.assert_allclose(store.sound("long", "codec")[0], sound[: len(samples)], atol=1e-4)


def test_what_cannot_be_coded_is_refused(tmp_path):
    def refused(settings, message):
        with pytest.raises(SettingError, match=message):
            melmill.build(source, tmp_path / "store", f"codec:model={tmp_path}/{settings}")

    source = write_audio(tmp_path / "clip.wav", noise(4000))
    stereo = {"audio_channels": 2, "normalize": True, "chunk_length_s": 1.0, "overlap": 0.01}
    small_codec(tmp_path / "stereo", "EncodecModel", ENCODEC | stereo)
    small_codec(tmp_path / "mono", "EncodecModel", ENCODEC)
    refused("stereo", "codes stereo.*encodec_24khz")
    refused("mono,codebooks=5", "has 4 codebooks of 0.3 kbit/s each")
    refused("mono,bandwidth=0.1", "asks for 0")
    refused("mono,bandwidth=1,codebooks=2", "give one of them")

    melmill.build(source, tmp_path / "store", f"codec:model={tmp_path}/mono")
    assert list(melmill.build(source, tmp_path / "store", "whisper").computed) == ["whisper"]
    small_codec(tmp_path / "mono", "EncodecModel", ENCODEC | {"num_filters": 2})
    with pytest.raises(SettingError, match="has changed since"):
        melmill.open(tmp_path / "store").sound(0, "codec")
