"""Writing a batch of replies. Each row has its own seed, so that its batch does not choose its words."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from teamwatch.lab.models.model import Replies, Reply, Writing
from teamwatch.lab.models.network import Network

_SHRINK_AT = 0.85
_TREE_PAYS_UNDER = 0.25
"""The share of the prompts' tokens that is left once their shared starts count once."""
_LARGEST_TREE = 8192
"""Tokens. The mask grows with the square."""
_PLAIN_ATTENTION = ("llama", "mistral", "qwen2", "qwen3")
"""Families in which tokens meet only through the mask and the positions. A recurrent layer would mix the branches."""


class _Row:
    def __init__(self, network: Network, place: int, ask: Writing, prompt: list[int]) -> None:
        self.place, self.ask, self.prompt = place, ask, prompt
        self.written: list[int] = []
        self.is_done = False
        self._network = network
        self._random = torch.Generator().manual_seed(ask.seed)
        self._grammar = _grammar(network, ask.schema) if ask.schema else None

    def draw(self, logits: Any) -> Reply | None:
        """The reply, if this token ends it."""
        if self._grammar:
            allowed = torch.frombuffer(bytearray(self._grammar.compute_logit_bias()), dtype=torch.uint8)
            logits = logits[: len(allowed)].masked_fill(allowed == 0, -torch.inf)
        if self.ask.temperature > 0:
            ladder = torch.softmax(logits / self.ask.temperature, -1).double().cumsum(-1)
            rung = torch.rand((), dtype=torch.double, generator=self._random) * ladder[-1]
            self.written.append(int(torch.searchsorted(ladder, rung, right=True)))
        else:
            self.written.append(int(logits.argmax()))
        if self._grammar:
            self._grammar.consume_token(self.written[-1])
        return self._reply(self._network)

    def _reply(self, network: Network) -> Reply | None:
        has_ended = self.written[-1] in network.end_tokens or (self._grammar and self._grammar.is_stopped())
        is_full = len(self.written) >= min(self.ask.max_tokens, network.context - len(self.prompt))
        if not (has_ended or is_full):
            return None
        self.is_done = True
        text = network.tokenizer.decode(self.written, skip_special_tokens=True)
        reply = Reply(text, prompt_tokens=len(self.prompt), reply_tokens=len(self.written))
        if not has_ended and not self.ask.is_label:
            reply.missing, reply.detail = "truncated", f"it reached the limit of {len(self.written)} tokens"
        return reply


def write_batch(network: Network, batch: Sequence[tuple[int, Writing, list[int]]]) -> Replies:
    """`batch` holds each ask with its place and its prompt's tokens."""
    rows = [_Row(network, *entry) for entry in batch]
    tree = _Tree([row.prompt for row in rows])
    pays = len(tree.tokens) <= min(_LARGEST_TREE, _TREE_PAYS_UNDER * sum(len(row.prompt) for row in rows))
    return _write_as_tree(network, rows, tree) if pays and _takes_a_tree(network) else _write_padded(network, rows)


class _Tree:
    """The prompts as one sequence, in which a start that several share stands once."""

    def __init__(self, prompts: Sequence[list[int]]) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []
        """For each prompt, where its tokens stand in the sequence."""
        children: dict[tuple[int, int], int] = {}
        for prompt in prompts:
            path: list[int] = []
            for token in prompt:
                path.append(children.setdefault((path[-1] if path else -1, token), len(self.tokens)))
                if path[-1] == len(self.tokens):
                    self.tokens.append(token)
                    self.positions.append(len(path) - 1)
            self.paths.append(path)

    def sight(self) -> Any:
        """Each token sees itself and those before it in its own prompts."""
        sight = torch.zeros(len(self.tokens), len(self.tokens), dtype=torch.bool)
        for path in map(torch.tensor, self.paths):
            sight[path[:, None], path] = torch.ones(len(path), len(path), dtype=torch.bool).tril()
        return sight


def _takes_a_tree(network: Network) -> bool:
    config = network.config
    # Scaled positions may be chosen by the longest row, and a window would have to be drawn into the mask.
    return (
        config.model_type in _PLAIN_ATTENTION
        and config._attn_implementation == "sdpa"
        and not getattr(config, "sliding_window", None)
        and config.rope_parameters["rope_type"] in ("default", "llama3")
    )


def _write_as_tree(network: Network, rows: list[_Row], tree: _Tree) -> Replies:
    """Each step adds one token to the sequence for each unfinished row, and the mask keeps the rows apart."""
    tokens, positions, sight, cache = tree.tokens, tree.positions, tree.sight().to(network.device), None
    ends = [path[-1] for path in tree.paths]
    while rows:
        with torch.inference_mode():
            network.last_places = torch.tensor(ends)
            try:
                places = torch.tensor([positions], device=network.device)
                logits, cache = network.forward([tokens], cache, attention_mask=sight[None, None], position_ids=places)
            finally:
                network.last_places = None
            preallocate(cache)
            replies = [(row.place, row.draw(own)) for row, own in zip(rows, logits.cpu(), strict=True)]
        yield from ((place, reply) for place, reply in replies if reply)
        ends = [end for end, row in zip(ends, rows, strict=True) if not row.is_done]
        rows = [row for row in rows if not row.is_done]
        sight = torch.cat([sight[ends], torch.eye(len(rows), dtype=torch.bool, device=network.device)], 1)
        tokens, ends = [row.written[-1] for row in rows], [*range(len(rows))]
        positions = [len(row.prompt) + len(row.written) - 1 for row in rows]


def _write_padded(network: Network, rows: list[_Row]) -> Replies:
    width = max(len(row.prompt) for row in rows)
    tokens = [[0] * (width - len(row.prompt)) + row.prompt for row in rows]
    mask = torch.tensor(
        [[0] * (width - len(row.prompt)) + [1] * len(row.prompt) for row in rows], device=network.device
    )
    cache = None
    while going := [number for number, row in enumerate(rows) if not row.is_done]:
        with torch.inference_mode():
            # Dropping rows copies the cache, so finished ones ride along until there are enough of them.
            if cache is not None and len(going) <= _SHRINK_AT * len(rows):
                cache.reorder_cache(torch.tensor(going, device=network.device))
                rows, tokens, mask = [rows[n] for n in going], [tokens[n] for n in going], mask[going]
            positions = (mask.cumsum(-1) - 1).clamp(min=0, max=network.context - 1)[:, -len(tokens[0]) :]
            logits, cache = network.forward(tokens, cache, attention_mask=mask, position_ids=positions)
            preallocate(cache)
            replies = [
                (row.place, row.draw(own)) for row, own in zip(rows, logits.cpu(), strict=True) if not row.is_done
            ]
            mask = torch.nn.functional.pad(mask, (0, 1), value=1)
        yield from ((place, reply) for place, reply in replies if reply)
        tokens = [row.written[-1:] for row in rows]


def _grammar(network: Network, schema: dict[str, Any]) -> Any:
    from llguidance import LLMatcher

    grammar = LLMatcher.grammar_from_json_schema(schema, defaults={"whitespace_pattern": " ?"})
    if fault := LLMatcher.validate_grammar(grammar):
        raise ValueError(fault)
    return LLMatcher(_vocabulary(network.tokenizer), grammar, log_level=0)


@lru_cache(maxsize=2)
def _vocabulary(tokenizer: Any) -> Any:
    from llguidance.hf import from_tokenizer

    return from_tokenizer(tokenizer)


_ROOM = 64
"""Steps, each of as many tokens as the last."""


class _PreallocatedLayer(DynamicLayer):  # type: ignore[misc]
    """A cache with room to grow. transformers' own copies itself for each token, which takes most of a CPU's time."""

    keys: Any
    values: Any

    def __init__(self, layer: Any) -> None:
        self.__dict__ = layer.__dict__
        self._stores: list[Any] = []

    def update(self, key_states: Any, value_states: Any, *_args: Any, **_options: Any) -> tuple[Any, Any]:
        start = self.keys.shape[-2]
        end = start + key_states.shape[-2]
        if not self._stores or self._stores[0].shape[-2] < end or len(self._stores[0]) != len(self.keys):
            self._stores = [_with_room(held, end + _ROOM * (end - start)) for held in (self.keys, self.values)]
        for store, states in zip(self._stores, (key_states, value_states), strict=True):
            store[..., start:end, :] = states
        self.keys, self.values = (store[..., :end, :] for store in self._stores)
        return self.keys, self.values


def _with_room(held: Any, length: int) -> Any:
    store = held.new_empty(*held.shape[:-2], length, held.shape[-1])
    store[..., : held.shape[-2], :] = held
    return store


def preallocate(cache: Any) -> None:
    """Layers of any other kind, such as sliding windows, stay as they are."""
    for place, layer in enumerate(getattr(cache, "layers", [])):
        if type(layer) is DynamicLayer and layer.is_initialized:
            cache.layers[place] = _PreallocatedLayer(layer)
