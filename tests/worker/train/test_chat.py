"""Fine-tuning on conversations, against Transformers."""

import json
import re

import pyarrow
import pyarrow.parquet
import pytest
import tokenizers
import torch
import transformers
from train_faults import trace_only
from train_rig import Run, assert_same_training, recipe

from recipe_worker import UserError
from recipe_worker.data.preview import prepared, preview
from recipe_worker.train.export import export

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'robot' %}{{ raise_exception('no robots') }}{% endif %}"
    "<start>{{ m.role }}\n{% if m.role == 'assistant' %}{% generation %}{{ m.content }}<end>{% endgeneration %}"
    "{% else %}{{ m.content }}<end>{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant\n{% endif %}"
)
KEYS = "trainer.max_iter=2 trainer.limit_val_batches=2 optim.eps=0.001 data.seq_length=64 data.format=chat"


def conversation(*turns):
    return [{"role": ("user", "assistant")[index % 2], "content": turn} for index, turn in enumerate(turns)]


CHATS = [conversation(*[f"Say {number}.", "Aye! " * (1 + number % 5)] * (1 + number % 2)) for number in range(90)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    model = tokenizers.ByteLevelBPETokenizer()
    words = ["user assistant Say Aye! " * 9]
    model.train_from_iterator(words, vocab_size=300, special_tokens=["<s>", "<start>", "<end>"], show_progress=False)
    model.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "<end>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in CHATS))
    return folder


@pytest.fixture(scope="module")
def keys(folder):
    return f"{KEYS} data.tokenizer={folder} data.paths=[{folder}/chats.jsonl] data.split=[3,1]"


@pytest.fixture(scope="module")
def alone(folder, keys):
    return Run(folder, keys).attempt()


def shown(folder, tmp_path, chats, seq_length=64, notices=None):
    """Each conversation of an epoch, with its masked parts in brackets."""
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"messages": one} for one in chats]), tmp_path / "a.parquet")
    data = {"_target_": "recipe_worker.data.TokenData", "paths": [str(tmp_path / "a.parquet")], "split": [1, 0]}
    data |= {"format": "chat", "tokenizer": str(folder), "seq_length": seq_length, "global_batch_size": 1}
    config = {"model": {"vocab_size": 512}, "trainer": {"max_iter": 1, "limit_val_batches": 0}}
    config["data"] = data | {"index_mapping_dir": str(tmp_path)}
    (sample,) = preview(config, 1, [].append if notices is None else notices.append)["samples"]
    return [
        "".join(f"[{part['text']}]" if part["masked"] else part["text"] for part in one) for one in sample["documents"]
    ]


def test_the_loss_and_its_gradient_are_those_of_transformers_on_each_conversation_alone(run, folder, keys, tmp_path):
    frozen = run(keys, "optim.groups=[{pattern:'*',lr_mult:0}] model.init_method_std=0.2").attempt()
    export(frozen.dir, tmp_path / "model")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    encodings = [tokenizer.apply_chat_template(chat, return_assistant_tokens_mask=True) for chat in CHATS]
    masks = {tuple(one["input_ids"]): one["assistant_masks"] for one in encodings}
    config = json.loads((frozen.dir / "attempts/0/plan.json").read_text())["config"]
    config["data"]["index_mapping_dir"] = str(tmp_path)
    data = prepared(config, print)

    def mean_loss(rows):
        # Conversations are found by the template's first token, and so are the zeros that fill up a sample.
        tokens = torch.from_numpy(rows % 2**30).flatten()
        chats = [ids for ids in tokens.tensor_split((tokens == 0).nonzero()[:, 0]) if len(ids) > 1]
        assert len(chats) > len(rows)
        labels = [ids.masked_fill(torch.tensor(masks[tuple(ids.tolist())]) == 0, -100) for ids in chats]
        counts = [(label != -100).sum() for label in labels]
        losses = [theirs(ids[None], labels=label[None]).loss for ids, label in zip(chats, labels, strict=True)]
        return sum(loss * count for loss, count in zip(losses, counts, strict=True)) / sum(counts)

    loss = mean_loss(data.samples("train", 0, 8))
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
    history = frozen.history()
    assert history["step", 1][::2] == pytest.approx((loss.item(), norm.item()), rel=1e-5)
    assert history["validation", 2][0] == pytest.approx(mean_loss(data.samples("validation", 0, 16)).item(), rel=1e-5)


@pytest.mark.parametrize(
    ("ranks", "layout"),
    [
        (1, "data.micro_batch_size=1 trainer.compile=true trainer.activation_checkpointing=true"),
        (4, "parallel.tp=2 parallel.sequence_parallel=true parallel.loss_parallel=true"),
        pytest.param(4, "parallel.tp=2 parallel.dp_replicate=2", marks=pytest.mark.long),
        pytest.param(2, "trainer.compile=true", marks=pytest.mark.long),
    ],
)
def test_every_layout_takes_the_mean_over_the_whole_batchs_targets(run, keys, alone, ranks, layout):
    assert_same_training(run(keys, layout).attempt(ranks=ranks, fault=trace_only), alone, within=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("more", ["", "trainer.compile=true trainer.activation_checkpointing=true"])
def test_chat_on_cuda_trains_as_on_the_cpu(run, keys, alone, more):
    history = run(keys, more, device="cuda").attempt().history()
    assert history == {key: pytest.approx(row, rel=0.03) for key, row in alone.history().items()}


def test_only_the_assistants_turns_are_trained_on(folder, tmp_path):
    assert shown(folder, tmp_path, [conversation("a", "b", "c", "d"), conversation("e", "f")]) == [
        "[<s><start>user\na<end>\n<start>assistant\n]b<end>[\n<start>user\nc<end>\n<start>assistant\n]d<end>[\n]",
        "[<s><start>user\ne<end>\n<start>assistant\n]f<end>[\n]",
    ]


def test_a_template_file_wins_and_may_write_the_last_turn_differently(folder, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    thinking = TEMPLATE.replace("{% generation %}", "{% generation %}{{ 'Hm. ' if loop.last }}")
    (tmp_path / "chat_template.jinja").write_text("\ufeff" + thinking.replace("\n", "\r\n"))
    (text,) = shown(tmp_path, tmp_path, [conversation("a", "b", "c", "d")])
    assert "]b<end>[\n<start>user\nc<end>\n<start>assistant\n]Hm. d<end>[" in text


def test_conversations_that_are_cut_or_left_out_are_counted_at_every_start(folder, tmp_path):
    for _ in range(2):
        said = []
        (text,) = shown(folder, tmp_path, [conversation("a")] * 2 + [conversation("b", "c" * 99)], 24, said)
        assert text.endswith("ccc")
        assert re.search(r"left out.*: 2, such as Row 1 of .*\n.*cut short.*: 1, such as Row 3 of", "\n".join(said))


def test_parquet_adds_no_nulls_to_a_tool_call(folder, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE.replace("{{ m.content }}", "{{ m.tool_calls | tojson }}", 1))
    chats = [[*conversation("a"), {"role": "assistant", "tool_calls": [{key: "b"}]}] for key in "xy"]
    assert [text.split("]", 1)[1] for text in shown(tmp_path, tmp_path, chats, 99)] == [
        f'[{{"{key}": "b"}}]<end>[\n]' for key in "xy"
    ]


def test_an_export_stops_at_the_end_of_a_turn_and_refuses_a_changed_tokenizer(run, folder, keys, tmp_path):
    own = tmp_path / "tokenizer"
    own.mkdir()
    (own / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes())
    (own / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<s>", "chat_template": TEMPLATE}))
    trained = run(keys, f"data.tokenizer={own} trainer.max_iter=1").attempt()
    export(trained.dir, tmp_path / "model")
    assert transformers.GenerationConfig.from_pretrained(tmp_path / "model").eos_token_id == [0, 2]
    (own / "tokenizer.json").write_text((own / "tokenizer.json").read_text().replace("<start>", "<begin>"))
    with pytest.raises(UserError, match="has changed since this run was trained"):
        export(trained.dir, tmp_path / "other")


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ("Hello", r'Row 1 of .* has no list of messages under "messages"'),
        ([{"from": "human", "value": "Hello"}], "has a message with no role"),
        ([{"role": "user", "text": "Hello"}], 'has a message with no text under "content"'),
        ([{"role": "robot", "content": "Beep"}], "does not suit the chat template: no robots"),
        (conversation("Hello"), "holds nothing to train on"),
    ],
)
def test_a_bad_conversation_is_named(folder, tmp_path, chat, message):
    with pytest.raises(UserError, match=message):
        shown(folder, tmp_path, [chat])


@pytest.mark.long
def test_a_published_model_has_transformers_loss_and_learns_a_style(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    things = ["a river", "a mill", "bread", "a ferry", "rain", "a horse", "salt", "a map"]
    chats = [conversation(f"What is {thing}?", f"Arr, matey! That be {thing}.") for thing in things]
    (tmp_path / "chats.json").write_text(json.dumps([{"messages": chat} for chat in chats]))
    (tmp_path / "recipe.yaml").touch()
    bound = json.loads(recipe("bind", "--hf", name, "--json", cwd=tmp_path).stdout)
    assert re.fullmatch(rf"hf://{name}@[0-9a-f]{{40}}", bound["weights"])
    (tmp_path / "recipes/pirate.ts").write_text(f"""import {{ {bound["builder"]} as smol }} from "../{bound["file"]}";
        export default smol({{ paths: ["chats.json"], format: "chat", split: [1, 0], index_mapping_dir: "tokens",
          seq_length: 112, micro_batch_size: 2, global_batch_size: 4 }}).with({{
          optim: {{ lr: 2e-4 }}, trainer: {{ max_iter: 5, limit_val_batches: 0, device: "cpu" }},
          checkpoint: {{ save_top_k: 0 }} }});""")
    for command in (["run", "pirate", "--run-dir", "run"], ["export", "run", "--to", "tuned", "--dtype", "bf16"]):
        done = recipe(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    base, total, count = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), 0, 0
    for chat in chats:
        start = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"])
        ids = tokenizer.apply_chat_template(chat, return_tensors="pt")["input_ids"][:, :-1]  # Less the last newline.
        labels = ids.masked_fill(torch.arange(ids.shape[1]) < start, -100)
        total += base(ids, labels=labels).loss.item() * (ids.shape[1] - start)
        count += ids.shape[1] - start
    events = map(json.loads, (tmp_path / "run/attempts/0/events/rank-0.jsonl").read_text().splitlines())
    assert next(event for event in events if event["type"] == "step")["loss"] == pytest.approx(total / count, rel=1e-5)

    tuned = transformers.pipeline("text-generation", str(tmp_path / "tuned"), dtype=torch.float32, device="cpu")
    (answer,) = tuned(conversation("What is a lantern?"), max_new_tokens=30, do_sample=False)
    assert re.fullmatch(r"Arr, matey! That be [\w ]+\.", answer["generated_text"][-1]["content"])
