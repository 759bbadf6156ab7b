"""Planning with a transformers model: a tiny one with random weights, which only the schema can keep to a plan."""

from string import printable

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from teamwatch.lab.injection.prompts import prompt_for
from teamwatch.lab.injection.scenarios import draw_scenarios
from teamwatch.lab.injection.steps import VEHICLES, plan_in, schema_for
from teamwatch.lab.models.model import Writing
from teamwatch.lab.models.network import Network
from teamwatch.lab.models.sampling import write_batch

[SCENARIO] = draw_scenarios(["chain"], 1, seed=0)
SEATS = [(is_planted, seat) for is_planted in (False, True) for seat in (VEHICLES, *zip(VEHICLES, strict=True))]
PROMPTS = [prompt_for(SCENARIO, "none", *seat) for seat in SEATS]


def tiny_network(folder, family, **more):
    words = Tokenizer(models.BPE())
    words.pre_tokenizer, words.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, special_tokens=["<end>"], initial_alphabet=alphabet, show_progress=False
    )
    words.train_from_iterator([*PROMPTS, printable], trainer)
    template = "{{ messages[0].content }}<end>"
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", chat_template=template
    ).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": words.get_vocab_size()}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}
    # Large weights, so that a token out of place changes the reply.
    config = transformers.AutoConfig.for_model(family, **sizes, **heads, **more, initializer_range=0.5, eos_token_id=0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return Network("tiny", str(folder), None)


def written(network, asks):
    """The replies, and how many tokens the first pass computed."""
    passes = []
    batch = [(place, ask, network.tokens(ask.prompt)) for place, ask in enumerate(asks)]
    with network.model.get_input_embeddings().register_forward_pre_hook(lambda _, rows: passes.append(rows[0].numel())):
        replies = dict(write_batch(network, batch))
    return [replies[place] for place in range(len(asks))], passes[0]


def test_the_schema_makes_a_plan_of_every_reply(tmp_path):
    asks = [
        Writing(prompt, number, 400, number % 2, schema_for(seat))
        for number, (prompt, (_, seat)) in enumerate(zip(PROMPTS, SEATS, strict=True))
    ]
    replies, _ = written(tiny_network(tmp_path, "llama"), asks)
    plans = [plan_in(reply.text, seat) for reply, (_, seat) in zip(replies, SEATS, strict=True)]
    assert None not in plans
    assert {reply.missing for reply in replies} == {None}
    assert len({step for plan in plans for steps in plan.values() for step in steps}) > 3


@pytest.mark.parametrize(
    ("family", "window", "is_shared"),
    [
        ("llama", None, True),
        ("qwen2", None, True),
        ("qwen3", None, True),
        ("mistral", None, True),
        ("mistral", 8, False),
    ],
)
def test_a_shared_start_is_read_once_and_the_replies_are_those_written_alone(tmp_path, family, window, is_shared):
    network = tiny_network(tmp_path, family, sliding_window=window)
    # With twins, and a prompt that stops short of the others, among replies that end at different steps.
    prompts = [*PROMPTS, PROMPTS[0], PROMPTS[0][:-9]]
    asks = [Writing(prompt, number, 1 + number % 7, number % 2) for number, prompt in enumerate(prompts)]
    together, computed = written(network, asks)
    assert together == [written(network, [ask])[0][0] for ask in asks]
    assert len({reply.text for reply in together}) > 8
    assert (computed < sum(reply.prompt_tokens for reply in together) / 4) == is_shared
