"""transformers' trainers, for what their own cannot do: a loader or a mix as a dataset, and exact evaluation."""

from functools import partial
from typing import Any

from torch.utils.data import DataLoader

from melmill.errors import SettingError
from melmill.extras import require
from melmill.store.view import Store
from melmill.torch.batches import Draw
from melmill.torch.inputs import DataCollator, features_for, input_names, model_inputs
from melmill.torch.labels import Labels, as_labels, tokenizer_of
from melmill.torch.loading import Loader, loader

require("trainer", "melmill.torch.Trainer")

import transformers  # noqa: E402

_WORKER_OPTIONS = ("num_workers", "pin_memory", "prefetch_factor", "persistent_workers", "multiprocessing_context")


class Trainer(transformers.Trainer):
    """transformers' `Trainer`, whose datasets may also be a store, a list of stores or a loader.

    The model gets its front end's tensors, and whatever else in a batch its `forward` names. A store is batched by
    the training arguments; a loader keeps its own batches, but for evaluation, which goes in the store's order.

    Parameters
    ----------
    labels
        As for `loader`. By default, those of a `DataCollator`, or `processing_class` if that is or has a tokenizer.
    """

    def __init__(self, *args: Any, labels: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if labels is None and isinstance(self.data_collator, DataCollator):
            labels = self.data_collator.labels
        self._labels = tokenizer_of(self.processing_class) if labels is None else labels

    def get_train_dataloader(self) -> Any:
        if not _is_ours(self.train_dataset):
            return super().get_train_dataloader()
        if isinstance(self.train_dataset, Loader):
            return self._loader(self.train_dataset)
        args, sharing = self.args, self.get_tp_size() * self.get_cp_size()  # ranks that must get the same batches
        return self._loader(
            self.train_dataset,
            max_clips=self._train_batch_size,
            by_length=args.train_sampling_strategy in ("group_by_length", "batch_rebalance"),
            shuffle=args.train_sampling_strategy != "sequential",
            seed=args.seed if args.data_seed is None else args.data_seed,
            rank=args.process_index // sharing,
            world_size=args.world_size // sharing,
        )

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        return self._in_order(data) if _is_ours(data) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not _is_ours(test_dataset):
            return super().get_test_dataloader(test_dataset)
        labels = self._labels_of(test_dataset)
        if labels and not any(any(labels.texts(store)) for store in _stores(test_dataset)):
            return self._in_order(test_dataset, labels=None)  # there is nothing to score against
        return self._in_order(test_dataset)

    def _in_order(self, data: Any, **changes: Any) -> Any:
        """Batches of one size, which accelerate needs to gather results and drop what it added to even out ranks."""
        made = self._loader(data, split="all", max_clips=1, weights=None, augment=None, shuffle=False, **changes)
        draws: Any = [Draw(n, position, 0) for n, store in enumerate(made.stores) for position in range(len(store))]
        options: dict[str, Any] = self._worker_options() | {"persistent_workers": False}
        size = self.args.eval_batch_size
        return self.accelerator.prepare(DataLoader(draws, size, collate_fn=made.collate_fn, **options))

    def _loader(self, data: Any, **changes: Any) -> Loader:
        collator = self.data_collator
        if not (isinstance(collator, DataCollator) or getattr(collator, "__module__", "").startswith("transformers.")):
            raise SettingError(
                "clips from a store are padded as their front end needs, so leave out data_collator; to change batches,"
                " give melmill.torch.loader(store, ..., transform=FUNCTION) as the dataset"
            )
        given = data.arguments if isinstance(data, Loader) else {"store": data, "features": self._features(data)}
        inputs = partial(model_inputs, self._names(), given.get("transform"))
        own: dict[str, Any] = {"labels": self._labels_of(data), "transform": inputs, "model": None}
        return loader(**self._worker_options() | given | own | changes)

    def _names(self) -> set[str]:
        return input_names(self.model) | set(self.label_names)

    def _features(self, data: Any) -> Any:
        """A store that has only audio gets the front end that training computes."""
        try:
            return features_for(_stores(data)[0], self._names())
        except SettingError:
            if isinstance(self.train_dataset, Loader) and (features := self.train_dataset.arguments["features"]):
                return features
            raise

    def _labels_of(self, data: Any) -> Labels | None:
        own = data.arguments["labels"] if isinstance(data, Loader) else None
        if (labels := self._labels if own is None else own) is None:
            return None
        return as_labels(labels).for_model(getattr(self.model, "config", None))

    def _worker_options(self) -> dict[str, Any]:
        return {name: getattr(self.args, f"dataloader_{name}") for name in _WORKER_OPTIONS}


class Seq2SeqTrainer(Trainer, transformers.Seq2SeqTrainer):
    """The same for `Seq2SeqTrainer`. Whisper generates in the language, and for the task, of each clip's labels."""

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        # transformers' own gathers in the clips that were repeated to even out the ranks, and so scores them twice.
        self.gather_function = self.accelerator.gather_for_metrics
        return super().evaluation_loop(*args, **kwargs)

    def prediction_step(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        config = getattr(self.model, "generation_config", None)
        languages = {id: token for token, id in (getattr(config, "lang_to_id", None) or {}).items()}
        tasks = {id: task for task, id in (getattr(config, "task_to_id", None) or {}).items()}
        starts = inputs["labels"][:, :2].tolist() if languages and "labels" in inputs else []
        if starts and all(start[0] in languages and start[-1] in tasks for start in starts):
            prompt = {"language": [languages[language] for language, _ in starts], "task": tasks[starts[0][1]]}
            kwargs = prompt | getattr(self, "_gen_kwargs", {}) | kwargs
        return super().prediction_step(model, inputs, *args, **kwargs)


def _stores(data: Any) -> list[Any]:
    return data.stores if isinstance(data, Loader) else list(data) if isinstance(data, list | tuple) else [data]


def _is_ours(data: Any) -> bool:
    return any(isinstance(each, Store) for each in _stores(data)[:1])
