"""Augmentations for `melmill.torch.loader(store, augment=[...])`. docs/training.md is the guide."""

from melmill.augment.masks import SpecAugment
from melmill.augment.steps import Apply, Gain, Keep, Noise, Reverb, Speed

__all__ = ["Apply", "Gain", "Keep", "Noise", "Reverb", "SpecAugment", "Speed"]
