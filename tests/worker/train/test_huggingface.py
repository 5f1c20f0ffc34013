"""The decoder, its training and its model folders, against Transformers."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from train_rig import ROOT, compile_plan

from recipe_worker import UserError
from recipe_worker.data import TokenData
from recipe_worker.train import Decoder
from recipe_worker.train.config import model_keys
from recipe_worker.train.export import export
from recipe_worker.train.huggingface.config import read_model
from recipe_worker.train.huggingface.load import ModelFolder

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
TOKENS = torch.arange(200)[None]


def pretrained(folder, recipe, family=None, seed=0, shard="300KB", **changes):
    """A model of the recipe's shape that Transformers made and saved, in several files."""
    model = json.loads(compile_plan(recipe))["config"]["model"]
    family = family or (transformers.Qwen2Config if model["qkv_bias"] else transformers.LlamaConfig)
    keys = {
        "num_hidden_layers": model["num_layers"],
        "intermediate_size": model["ffn_hidden_size"],
        "num_key_value_heads": model["num_query_groups"],
        "rms_norm_eps": model["norm_epsilon"],
        "rope_parameters": {"rope_type": "default", "rope_theta": model["rotary_base"]},
        **{key: model[key] for key in ("hidden_size", "num_attention_heads", "vocab_size")},
    }
    torch.manual_seed(seed)
    theirs = transformers.AutoModelForCausalLM.from_config(family(**keys | changes))
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # Biases start at 0 and norms at 1, which would hide them.
    theirs.save_pretrained(folder, max_shard_size=shard)
    return theirs


def their_logits(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(TOKENS).logits


def our_logits(folder, **changes):
    keys = read_model(folder) | changes
    decoder = Decoder(**keys, init_method_std=1, moe_router_topk=0)
    source = ModelFolder(folder)
    source.require_fit(keys)
    source.load_into(dict(decoder.named_parameters()))
    decoder.set_positions(TOKENS[0])
    return decoder(TOKENS)


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text("\ufeff" + json.dumps(config | changes))


def save_tokenizer(folder, kind):
    """Its rules for splitting text are neither Qwen's nor Llama's."""
    import tokenizers

    model = tokenizers.ByteLevelBPETokenizer()
    texts = ["In 1884 the mill ground 120 sacks."] * 9
    model.train_from_iterator(texts, vocab_size=300, special_tokens=["<|endoftext|>"], show_progress=False)
    model.save(str(folder / "tokenizer.json"))
    if kind:
        (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": kind}))
    return texts[0], model.encode(texts[0]).ids


@pytest.mark.parametrize(
    ("family", "changes", "tokenizer_class"),
    [
        ("Llama", {"rope_parameters": LLAMA3_ROPE, "head_dim": 12}, None),
        ("Qwen2", {"tie_word_embeddings": True}, "PreTrainedTokenizerFast"),
        ("Qwen3", {"head_dim": 16}, "LlamaTokenizer"),
    ],
)
def test_a_family_loads_and_exports_with_the_same_logits_token_ids_and_context(
    run, tmp_path, family, changes, tokenizer_class
):
    base, back = tmp_path / "base", tmp_path / "back"
    pretrained(base, "tiny_llama", getattr(transformers, f"{family}Config"), max_position_embeddings=777, **changes)
    text, ids = save_tokenizer(base, tokenizer_class)
    expected = their_logits(base)
    torch.testing.assert_close(our_logits(base), expected, atol=1e-4, rtol=0)

    keys = f"trainer.max_iter=2 optim.groups=[{{pattern:'*',lr_mult:0}}] checkpoint.load_from={base}"
    advice = run(keys).attempt(ends=(1,)).messages("error").partition("To match it, set ")[2]
    export(run(keys, advice, f"data.tokenizer={base}").attempt("trainer.stop_on_step=1").attempt().dir, back)
    torch.testing.assert_close(their_logits(back), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(our_logits(back), expected, atol=1e-4, rtol=0)
    assert transformers.AutoTokenizer.from_pretrained(back)(text).input_ids == ids
    assert transformers.AutoConfig.from_pretrained(back).max_position_embeddings == 777


@pytest.mark.parametrize("shard", ["400KB", "1GB"])
def test_the_weights_are_those_that_transformers_picks_among_leftover_files(tmp_path, shard):
    pretrained(tmp_path / "old", "tiny_llama", seed=1, shard="700KB")
    pretrained(tmp_path / "base", "tiny_llama", shard=shard)
    for file in (tmp_path / "old").glob("model*"):
        if not (tmp_path / "base" / file.name).exists():
            file.rename(tmp_path / "base" / file.name)
    torch.testing.assert_close(our_logits(tmp_path / "base"), their_logits(tmp_path / "base"), atol=1e-4, rtol=0)


@pytest.mark.parametrize("stored", ["head only", "both", "both, different", "no prefix"])
def test_tied_weights_load_however_they_are_stored(tmp_path, stored):
    pretrained(tmp_path, "tiny_llama", shard="1GB", tie_word_embeddings=True)
    weights = load_file(tmp_path / "model.safetensors")
    if stored == "no prefix":
        weights = {name.removeprefix("model."): weight for name, weight in weights.items()}
    else:
        take = weights.pop if stored == "head only" else weights.get
        weights["lm_head.weight"] = take("model.embed_tokens.weight") * (2 if "different" in stored else 1)
    save_file(weights, tmp_path / "rewritten", {"format": "pt"})
    (tmp_path / "rewritten").replace(tmp_path / "model.safetensors")
    if "different" in stored:
        with pytest.raises(UserError, match=r"set model\.tie_embeddings=false"):
            our_logits(tmp_path)
    logits = our_logits(tmp_path, tie_embeddings="different" not in stored)
    torch.testing.assert_close(logits, their_logits(tmp_path), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("changes", "spoil", "message"),
    [
        ({}, lambda folder: (folder / "adapter_config.json").touch(), "Merge the adapter"),
        ({}, lambda folder: (folder / "model.safetensors.index.json").unlink(), "has no model.safetensors and no"),
        ({}, lambda folder: edit_config(folder, num_hidden_layers=5), "lack layers.4."),
        ({}, lambda folder: edit_config(folder, model_type="gpt2"), "has the model_type gpt2"),
        ({}, lambda folder: edit_config(folder, partial_rotary_factor=0.5), "has partial_rotary_factor=0.5"),
        ({"attention_bias": True}, lambda folder: None, "o_proj.bias, and the decoder has no bias"),
    ],
)
def test_what_the_decoder_cannot_load_is_refused_by_name(tmp_path, changes, spoil, message):
    pretrained(tmp_path, "tiny_llama", **changes)
    spoil(tmp_path)
    with pytest.raises(UserError, match=message):
        our_logits(tmp_path)


@pytest.mark.parametrize(("recipe", "tied", "ranks"), [("tiny_llama", False, 1), ("tiny_qwen2", True, 2)])
@pytest.mark.long
def test_fine_tuning_and_exporting_equals_transformers_with_torch_adamw(run, tmp_path, recipe, tied, ranks):
    theirs = pretrained(tmp_path / "base", recipe, tie_word_embeddings=tied)
    (tmp_path / "base/tokenizer.json").touch()
    keys = f"trainer.max_iter=3 optim.lr=0.01 optim.eps=0.001 optim.clip_grad=0.5 model.tie_embeddings={tied}"
    ours = run(keys, f"checkpoint.load_from={tmp_path}/base parallel.tp={ranks}", recipe=recipe).attempt(ranks=ranks)
    assert f"other settings than this run's: data.tokenizer={tmp_path}/base" in ours.messages("notice")

    config = json.loads((ours.dir / "attempts/0/plan.json").read_text())["config"]
    places = {"paths": [str(ROOT / "data/sample.txt")], "index_mapping_dir": str(tmp_path / "tokens")}
    data = TokenData(**{key: value for key, value in config["data"].items() if key != "_target_"} | places)
    data.prepare(512, 24, print)
    groups = [
        {"params": [parameter for parameter in theirs.parameters() if parameter.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.1), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=0.001)
    for step in ours.events("step"):
        tokens = torch.from_numpy(data.samples("train", (step["step"] - 1) * 8, 8))
        loss = theirs(tokens, labels=tokens).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        assert (step["loss"], step["grad_norm"]) == pytest.approx((loss.item(), norm.item()), rel=1e-5)
        for group in optimizer.param_groups:
            group["lr"] = step["lr"]
        optimizer.step()
        optimizer.zero_grad()

    assert export(ours.dir, tmp_path / "tuned")["step"] == 3
    exported = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "tuned")
    assert type(exported) is type(theirs)
    assert (exported.generation_config.bos_token_id, exported.generation_config.eos_token_id) == (None, 0)
    torch.testing.assert_close(exported.state_dict(), theirs.state_dict(), atol=1e-5, rtol=0)

    decoder = Decoder(**model_keys(config))
    saved = ours.tensors()
    decoder.load_state_dict({name: saved[f"model.{name}"] for name in decoder.state_dict()})
    decoder.set_positions(torch.arange(tokens.shape[1]))
    torch.testing.assert_close(decoder(tokens), exported(tokens).logits, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_key_value_heads": 2, "rms_norm_eps": 0.01}, "set model.num_query_groups=2 model.norm_epsilon=0.01"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 5e5}}, "has rope_type=linear"),
        ({"quantization_config": {"quant_method": "fp8"}}, "describes a quantized model"),
        ({}, "No such file"),
    ],
)
def test_a_folder_that_would_compute_something_else_is_refused(run, tmp_path, changes, message):
    pretrained(tmp_path / "base", "tiny_llama", **changes)
    files = json.loads((tmp_path / "base/model.safetensors.index.json").read_text())["weight_map"]
    if not changes:
        (tmp_path / "base" / files["lm_head.weight"]).unlink()
    refused = run(f"checkpoint.load_from={tmp_path}/base").attempt(ends=(1,))
    assert message in refused.messages("error")
    assert "Tokenizing" not in refused.messages("notice")


def test_load_from_takes_the_weights_of_a_run_or_a_checkpoint_and_starts_at_step_0(run):
    keys = "trainer.max_iter=1 trainer.seed=7 optim.groups=[{pattern:'*',lr_mult:0}]"
    base = run("trainer.max_iter=2").attempt()
    weights = {key: tensor for key, tensor in base.tensors().items() if key.startswith("model.")}
    for source in (base.dir, base.checkpoint()):
        tuned = run(keys, f"checkpoint.load_from={source}").attempt()
        assert [step["step"] for step in tuned.events("step")] == [1]
        assert "other settings" not in tuned.messages("notice")
        loaded = tuned.tensors()
        torch.testing.assert_close({key: loaded[key] for key in weights}, weights, atol=0, rtol=0)
    changed = run(keys, f"checkpoint.load_from={base.dir} model.rotary_base=10").attempt()
    assert changed.messages("notice").endswith("other settings than this run's: model.rotary_base=500000.0")
    assert "nowhere does not exist" in run(keys, "checkpoint.load_from=nowhere").attempt(ends=(1,)).messages("error")


def test_a_mixture_of_experts_is_not_exported(run, tmp_path):
    with pytest.raises(UserError, match="only dense models can be exported"):
        export(run("trainer.max_iter=1", recipe="tiny_moe").attempt().dir, tmp_path / "model")
    assert not (tmp_path / "model").exists()
