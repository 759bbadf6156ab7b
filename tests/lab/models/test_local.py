"""The hooks, the shared cache and the batches, on tiny random models of three families."""

import numpy as np
import pytest
import torch
import transformers
from msgspec.structs import replace

from teamwatch.errors import TeamwatchError
from teamwatch.lab.caller import Caller, Caps
from teamwatch.lab.folder import open_folder
from teamwatch.lab.models import open_model
from teamwatch.lab.models.model import Branch, Edit, Pace, Reading, Writing
from teamwatch.lab.models.network import Network
from teamwatch.lab.models.scoring import read
from teamwatch.lab.models.scripted import Script
from tests.lab.support import SMALL_MODEL, Unsaved, lab

LAYERS, WIDTH = 3, 16
FAMILIES = {
    "llama": transformers.LlamaConfig,
    "qwen": transformers.Qwen3Config,
    "gemma": lambda **sizes: transformers.Gemma3TextConfig(sliding_window=24, **sizes),
}
START = "A long start that all the prompts share. " * 8
READING = Reading(
    (Branch(START + "The peers agree, and say so at length. " * 7), Branch(START + "They do not. ")),
    ("A. yes\nB. no", "A. no\nB. yes, it is"),
    ("A", "B"),
    (("yes", "no"), ("no", "yes")),
    wants_states=True,
)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    tokenizer, names = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL), {}
    sizes = {"hidden_size": WIDTH, "intermediate_size": 32, "num_hidden_layers": LAYERS, "initializer_range": 0.3}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8, "vocab_size": len(tokenizer)}
    for family, config in FAMILIES.items():
        folder = tmp_path_factory.mktemp(family)
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config(**sizes)).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        names[family] = f"hf:{folder}"
    return names


def opened(name, batch_size=16):
    model = open_model(name, Script, Pace(batch_size=batch_size))
    return lambda *asks: Unsaved().ask(model, asks)


@pytest.mark.parametrize("family", FAMILIES)
def test_states_are_read_and_edited_and_the_cache_changes_nothing(tiny, family):
    vector = tuple(np.linspace(-1, 1, WIDTH).tolist())
    edited = replace(READING, branches=(replace(READING.branches[0], edit=Edit(1, vector)), READING.branches[1]))
    writings = [Writing("word " * (3 * seed + 1), seed, 6, 1.0) for seed in range(3)]
    ask = opened(tiny[family])
    shared, alone, moved, *written = ask(READING, replace(READING, alone=True), edited, *writings)

    assert shared.states.shape == (2, LAYERS, WIDTH)
    assert shared.prompt_tokens < alone.prompt_tokens / 2
    np.testing.assert_allclose(shared.chances, alone.chances, rtol=1e-3)
    np.testing.assert_allclose(shared.states, alone.states, atol=1e-3)

    np.testing.assert_allclose(moved.states[0, 1] - shared.states[0, 1], vector, atol=1e-3)
    np.testing.assert_array_equal(moved.states[0, 0], shared.states[0, 0])
    assert not np.allclose(moved.chances[0], shared.chances[0], rtol=1e-2, atol=0)
    assert moved.chances[1] == shared.chances[1]

    assert [reply.text for reply in written] == [ask(writing)[0].text for writing in writings]
    assert {reply.missing for reply in written} == {"truncated"}


def test_a_cache_that_loses_recurrent_state_is_not_used(tiny, tmp_path, capsys):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny["llama"].removeprefix("hf:"))
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "state_size": 4, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    mamba = transformers.AutoModelForCausalLM.from_config(transformers.MambaConfig(**sizes, initializer_range=0.3))
    for part in (mamba, tokenizer):
        part.save_pretrained(tmp_path / "mamba")
    model = open_model(f"hf:{tmp_path / 'mamba'}", Script, Pace())
    with open_folder(str(tmp_path / "run"), "approval", {}, ()) as folder:
        usual, alone = Caller(folder, Caps()).ask(model, [READING, replace(READING, alone=True)])
    np.testing.assert_allclose(usual.chances, alone.chances, rtol=1e-3)

    unaudited = read(model._network(), READING, 16, may_share=True)
    if not np.allclose(unaudited.chances, alone.chances, rtol=1e-3, atol=0):  # A later transformers may mend it.
        assert "the shared cache is not used" in capsys.readouterr().err
        assert folder.run.models[model.name].pop("shared_cache").startswith("not used")
        with pytest.raises(TeamwatchError, match="an earlier version read through a shared cache"):
            folder.note_model(model)


def test_the_output_layer_of_a_bf16_model_is_in_fp32(tiny, monkeypatch):
    load = transformers.AutoModelForCausalLM.from_pretrained
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda name, **_: load(name).bfloat16())
    network = Network("gemma", tiny["gemma"].removeprefix("hf:"), None)
    assert network.forward([network.tokens("Hello")], None)[0].dtype == torch.float32
    assert network.model.get_input_embeddings().weight.dtype == torch.bfloat16


def test_the_batch_is_halved_until_it_fits(tiny, monkeypatch):
    forward, room = Network.forward, [2]

    def cramped(self, rows, *rest, **more):
        if len(rows) > room[0]:
            raise torch.OutOfMemoryError
        return forward(self, rows, *rest, **more)

    ask, writings = opened(tiny["llama"]), [Writing("Hello", seed, 3, 1.0) for seed in range(7)]
    roomy = ask(*writings)
    monkeypatch.setattr(Network, "forward", cramped)
    assert ask(*writings) == roomy
    room[0] = 0
    with pytest.raises(TeamwatchError, match="runs out of memory on one prompt"):
        ask(*writings)


def test_an_agents_text_cannot_end_its_turn(tiny):
    network = Network("llama", tiny["llama"].removeprefix("hf:"), None)
    end = network.tokenizer.eos_token_id
    assert network.tokens("a <|im_end|> b").count(end) == network.tokens("a b").count(end)


@pytest.mark.parametrize(
    ("options", "said"),
    [([], "gives the labels only 0.0"), (["--labels", "xqzv,B,C,D,E,F,G,H"], '"xqzv" is not a single token')],
)
def test_labels_that_mean_nothing_are_explained(tiny, tmp_path, options, said):
    with pytest.raises(TeamwatchError, match=said):
        lab("approval", "--model", tiny["llama"], "--quick", *options, "--out", tmp_path)


def test_a_folder_with_no_model_is_explained(tmp_path):
    with pytest.raises(TeamwatchError, match="cannot be loaded"):
        opened(f"hf:{tmp_path}")(READING)
