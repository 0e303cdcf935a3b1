"""Fine-tune Whisper on a folder of recordings and their transcripts.

python examples/whisper_training.py examples/speech run --language en --steps 3

Run it again to carry on from the last checkpoint. For several GPUs, start it with torchrun.
"""

import argparse
from pathlib import Path

import numpy as np
from transformers import AutoProcessor, Seq2SeqTrainingArguments, WhisperForConditionalGeneration
from transformers.trainer_utils import get_last_checkpoint

import melmill
from melmill.torch import Seq2SeqTrainer


def word_errors(said, heard):
    """The fewest words to change, add or drop."""
    costs = range(len(heard) + 1)
    for word in said:
        above, costs = costs, [costs[0] + 1]
        for n, other in enumerate(heard):
            costs.append(min(above[n] + (word != other), above[n + 1] + 1, costs[n] + 1))
    return costs[-1]


def fine_tune(folder, out, name, language, steps, batch_size):
    settings = Seq2SeqTrainingArguments(
        out,
        max_steps=steps,
        learning_rate=1e-5,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=batch_size,
        predict_with_generate=True,
    )
    if settings.should_save:
        melmill.build(folder, out / "store", [f"hf:{name}"])
    settings.distributed_state.wait_for_everyone()
    # Whisper hears 30 s, and a clip with no text has nothing to teach.
    train, validation = melmill.open(out / "store", max_seconds=30, where="trim(text) <> ''").split(0.1)

    processor = AutoProcessor.from_pretrained(name, language=language)
    model = WhisperForConditionalGeneration.from_pretrained(name, apply_spec_augment=True)

    def words(tokens):
        tokens = np.where(tokens < 0, processor.tokenizer.pad_token_id, tokens)
        return [text.lower().split() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

    def score(result):
        said, heard = words(result.label_ids), words(result.predictions)
        return {"word_error_rate": sum(map(word_errors, said, heard)) / sum(map(len, said))}

    trainer = Seq2SeqTrainer(
        model, settings, train_dataset=train, eval_dataset=validation, processing_class=processor, compute_metrics=score
    )
    trainer.train(resume_from_checkpoint=get_last_checkpoint(out))
    return trainer.evaluate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fine-tune Whisper, and score it on clips that it has not seen.")
    parser.add_argument("folder", type=Path, help="a corpus: recordings with their text, or a manifest")
    parser.add_argument("out", type=Path, help="for the store and the checkpoints")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a hub name or a folder")
    parser.add_argument("--language", help="of clips that have none in a column `language`")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=2)
    given = parser.parse_args()
    print(fine_tune(given.folder, given.out, given.model, given.language, given.steps, given.batch_size))
