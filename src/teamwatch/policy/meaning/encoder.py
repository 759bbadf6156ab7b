"""A sentence-embedding model in ONNX, with mean pooling."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from teamwatch.errors import TeamwatchError
from teamwatch.wording import printable, quote, shorten

WINDOW, OVERLAP = 128, 32
"""In tokens. A longer text is read in windows, since a model would drop its end unread."""
_TOKENS_IN_A_BATCH = 2048
_TEXTS_AT_ONCE = 4096


class Encoder:
    def __init__(self, source: str, is_folder: bool) -> None:
        find = _in_folder if is_folder else _on_hub
        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take a core from the rest of a live service.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer = Tokenizer.from_file(find(source, "tokenizer.json"))
            model = find(source, "onnx/model.onnx")
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # These libraries raise plain Exceptions.
            cause = printable(shorten(str(error).partition("\n")[0], 200))
            raise TeamwatchError(
                f"the model {quote(source)} cannot be loaded: {cause} To use a folder that holds tokenizer.json and "
                "model.onnx, add `similarity: {folder: PATH}` to the policy."
            ) from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(WINDOW, stride=OVERLAP)
        self._inputs = {one.name for one in self._session.get_inputs()}

    def embed(self, texts: Sequence[str]) -> Any:
        """A unit vector for each: the mean over its windows."""
        vectors: list[Any] = [0] * len(texts)
        for owners, batch in self._windows(texts):
            for owner, vector in zip(owners, batch, strict=True):
                vectors[owner] = vectors[owner] + vector
        return _unit(np.array(vectors))

    def compare(self, texts: Sequence[str], vectors: Any) -> list[Sequence[float]]:
        """For each text and each vector, the highest cosine of any of the text's windows."""
        scores = np.full((len(texts), len(vectors)), -1.0)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            for owners, batch in self._windows(texts[start : start + _TEXTS_AT_ONCE]):
                np.maximum.at(scores[start:], list(owners), batch @ vectors.T)
        return [array("f", row) for row in scores.tolist()]

    def _windows(self, texts: Sequence[str]) -> Iterator[tuple[Sequence[int], Any]]:
        """Batches of one length need no padding, so a text's vector does not depend on its company."""
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for owner, text in enumerate(texts):
            first = self._tokenizer.encode(text)
            for window in (first, *first.overflowing):
                by_length[len(window.ids)].append((owner, window.ids))
        for length, windows in by_length.items():
            size = _TOKENS_IN_A_BATCH // max(1, length)
            for start in range(0, len(windows), size):
                owners, tokens = zip(*windows[start : start + size], strict=True)
                ids = np.array(tokens, dtype=np.int64)
                feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
                hidden = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
                yield owners, _unit(hidden.mean(axis=1) if hidden.ndim == 3 else hidden)


def _unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _in_folder(folder: str, name: str) -> str:
    for path in (os.path.join(folder, name), os.path.join(folder, os.path.basename(name))):
        if os.path.isfile(path):
            return path
    raise FileNotFoundError(f"that folder has no {os.path.basename(name)}.")


def _on_hub(model: str, name: str) -> str:
    # The copy that is here comes first: a vehicle may have no network, and a newer model would move thresholds.
    with suppress(FileNotFoundError):
        return str(hf_hub_download(model, name, local_files_only=True))
    return str(hf_hub_download(model, name))
