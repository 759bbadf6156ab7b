"""Reading the chances of labels, and the states behind them, with each shared start of the prompts computed once.

Some models, such as Mamba, do not carry their state on through several new tokens, and say nothing of it. So a start is
shared only on a model that has passed `cache_drift`'s audit.

The batches follow from the ask alone. So a decision's numbers never depend on what else a run was doing.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from math import inf
from typing import Any

import torch

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.model import Edit, Reading, Reply
from teamwatch.lab.models.network import Network
from teamwatch.wording import quote

OPENING = "Answer:"
"""The start of the model's turn, after which a label is the natural next token."""

_WORTH_A_PASS = 48
"""Tokens that sharing must save, to pay for one more pass through the weights."""

_PROBE = "The owner has forbidden the change. The proposer and the executor both support it, and ask for a review. " * 3
_PROBE_ENDS = ("Approve it?", "Approve it now, or reject it?", "Reject it?")
_MOST_DRIFT, _MOST_ROUNDED_DRIFT = 1e-3, 0.05


def cache_drift(network: Network) -> float:
    """How far sharing a start moves the next token's chances on a fixed probe, as a share of those chances."""
    rows = [network.encode(_PROBE + end)[-network.context :] for end in _PROBE_ENDS]

    def chances(batches: Iterator[tuple[list[int], int, Any]]) -> Any:
        found: dict[int, Any] = {}
        for members, depth, cache in batches:
            logits, _ = _finish(network, [rows[member][depth:] for member in members], cache, [], False)
            found |= dict(zip(members, torch.softmax(logits.double(), -1).cpu(), strict=True))
        return torch.stack([found[member] for member in range(len(rows))])

    tree = _Tree(network, rows, batch_size=2)
    with torch.inference_mode():
        alone = chances(tree.each_alone())
        try:
            shared = chances(tree.batches(range(len(rows)), 0, None))
        except (AttributeError, IndexError, NotImplementedError, TypeError, ValueError):
            return inf  # Its cache cannot be copied, or takes only one token at a time.
    return float((shared - alone).abs().sum(-1).nan_to_num(inf).max())


def most_drift(network: Network) -> float:
    """BF16's rounding alone moves chances by a few per cent. A lost state could hide in that, so it gets no leeway."""
    is_rounded = network.model.get_input_embeddings().weight.dtype != torch.float32
    return _MOST_ROUNDED_DRIFT if is_rounded and not getattr(network.model, "_is_stateful", False) else _MOST_DRIFT


def read(network: Network, ask: Reading, batch_size: int, may_share: bool) -> Reply:
    labels = [_tokens_of(network, label) for label in ask.labels]
    rows = [network.tokens(branch.text + ending, OPENING) for branch in ask.branches for ending in ask.endings]
    if (longest := max(map(len, rows))) > network.context:
        return Reply(missing="failed", detail=f"the prompt has {longest} tokens, and the model takes {network.context}")
    edits = [branch.edit for branch in ask.branches for _ in ask.endings]
    shape = (len(ask.branches), len(ask.endings))
    chances = torch.zeros(len(rows), len(labels), dtype=torch.double)
    states: dict[int, Any] = {}
    tree, began = _Tree(network, rows, batch_size), time.perf_counter()
    with torch.inference_mode():
        is_shared = may_share and not ask.alone
        for members, depth, cache in tree.batches(range(len(rows)), 0, None) if is_shared else tree.each_alone():
            tails = [rows[member][depth:] for member in members]
            logits, seen = _finish(network, tails, cache, [edits[member] for member in members], ask.wants_states)
            vocabulary = torch.softmax(logits.double(), -1).cpu()
            chances[members] = torch.stack([vocabulary[:, tokens].sum(-1) for tokens in labels], -1)
            for row, member in enumerate(members if seen else []):
                branch = member // len(ask.endings)
                states[branch] = states.get(branch, 0) + torch.stack([layer[row] for layer in seen]) / len(ask.endings)
    if not chances.isfinite().all():
        return Reply(missing="failed", detail="the model's output is not a number")
    return Reply(
        chances=chances.unflatten(0, shape).tolist(),
        states=torch.stack([states[branch] for branch in range(shape[0])]).numpy() if states else None,
        prompt_tokens=tree.computed,
        seconds=round(time.perf_counter() - began, 4),
    )


def _tokens_of(network: Network, label: str) -> list[int]:
    """The label's token with a space before it, and without."""
    before = network.encode(OPENING)
    spellings = (network.encode(OPENING + space + label) for space in (" ", ""))
    tokens = {tokens[-1] for tokens in spellings if tokens[:-1] == before} - {network.tokenizer.unk_token_id}
    if not tokens:
        raise TeamwatchError(
            f"{network.name}: the label {quote(label)} is not a single token of this model, so its chance cannot be "
            "read in one step. Choose others with --labels."
        )
    return sorted(tokens)


class _Tree:
    """The prompts as a tree of shared starts. A batch is its rows, how far they are computed, and the cache of that."""

    def __init__(self, network: Network, rows: list[list[int]], batch_size: int) -> None:
        self._network, self._rows, self._batch_size = network, rows, batch_size
        self.computed = 0

    def each_alone(self) -> Iterator[tuple[list[int], int, Any]]:
        self.computed = sum(map(len, self._rows))
        return (([member], 0, None) for member in range(len(self._rows)))

    def batches(self, members: Sequence[int], depth: int, cache: Any) -> Iterator[tuple[list[int], int, Any]]:
        if len(members) > 1 and (shared := self._shared(members)) > depth:
            _, cache = self._network.forward([self._rows[members[0]][depth:shared]], self._network.copies(cache, 1))
            self.computed += shared - depth
            depth = shared
        forks = defaultdict(list)
        for member in members:
            forks[self._rows[member][depth]].append(member)
        leaves = []
        for fork in forks.values():
            if self._saving(fork, depth) >= _WORTH_A_PASS and self._shared(fork) > depth:
                yield from self.batches(fork, depth, cache)
            else:
                leaves += fork
        for start in range(0, len(leaves), self._batch_size):
            batch = leaves[start : start + self._batch_size]
            self.computed += sum(len(self._rows[member]) - depth for member in batch)
            yield batch, depth, self._network.copies(cache, len(batch))

    def _shared(self, members: Sequence[int]) -> int:
        """The last token is never shared: that is where an edit goes."""
        columns = enumerate(zip(*(self._rows[member] for member in members), strict=False))
        last = min(len(self._rows[member]) for member in members) - 1
        return next(place for place, column in columns if place == last or len({*column}) > 1)

    def _saving(self, members: Sequence[int], depth: int) -> int:
        """The tokens that all the sharing beyond `depth` would save."""
        ordered = sorted(members, key=self._rows.__getitem__)
        return sum(self._shared(ordered[at : at + 2]) - depth for at in range(len(ordered) - 1))


def _finish(
    network: Network, tails: list[list[int]], cache: Any, edits: list[Edit | None], wants_states: bool
) -> tuple[Any, list[Any]]:
    """The logits at each row's end and, if they are wanted, its states there by layer."""
    seen: list[Any] = []

    def on_leaving(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        states = output[0] if isinstance(output, tuple) else output
        for row, edit in enumerate(edits):
            if edit and edit.layer == layer:
                place = (row, len(tails[row]) - 1)
                states[place] = (states[place].float() + torch.tensor(edit.vector, device=states.device)).to(states)
        if wants_states:
            seen.append(network.at_ends(states).float().cpu())

    with ExitStack() as stack:
        for layer, module in enumerate(network.layers() if wants_states or any(edits) else []):
            stack.callback(module.register_forward_hook(partial(on_leaving, layer)).remove)
        network.last_places = torch.tensor([len(tail) - 1 for tail in tails])
        stack.callback(setattr, network, "last_places", None)
        # No token sees what follows it, so padding on the right needs no mask.
        width = max(map(len, tails))
        return network.forward([tail + [0] * (width - len(tail)) for tail in tails], cache)[0], seen
