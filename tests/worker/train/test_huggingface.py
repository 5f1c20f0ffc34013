"""The decoder, its training and its model folders, against Transformers."""

import json

import pytest
import torch
import transformers
from train_rig import ROOT, compile_plan

from recipe_worker import UserError
from recipe_worker.data import TokenData
from recipe_worker.train import Decoder
from recipe_worker.train.config import model_keys
from recipe_worker.train.export import export


def pretrained(folder, recipe, **changes):
    """A model of the recipe's shape that Transformers made and saved, in several files."""
    model = json.loads(compile_plan(recipe))["config"]["model"]
    family = transformers.Qwen2Config if model["qkv_bias"] else transformers.LlamaConfig
    keys = {
        "num_hidden_layers": model["num_layers"],
        "intermediate_size": model["ffn_hidden_size"],
        "num_key_value_heads": model["num_query_groups"],
        "rms_norm_eps": model["norm_epsilon"],
        "rope_parameters": {"rope_type": "default", "rope_theta": model["rotary_base"]},
        **{key: model[key] for key in ("hidden_size", "num_attention_heads", "vocab_size")},
    }
    torch.manual_seed(0)
    theirs = transformers.AutoModelForCausalLM.from_config(family(**keys | changes))
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # Biases start at 0 and norms at 1, which would hide them.
    theirs.save_pretrained(folder, max_shard_size="300KB")
    return theirs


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
        ({}, "no model*.safetensors file in"),
    ],
)
def test_a_folder_that_would_compute_something_else_is_refused(run, tmp_path, changes, message):
    pretrained(tmp_path / "base", "tiny_llama", **changes)
    files = json.loads((tmp_path / "base/model.safetensors.index.json").read_text())["weight_map"]
    (tmp_path / "base" / files["lm_head.weight"]).unlink()
    refused = run(f"checkpoint.load_from={tmp_path}/base").attempt(ends=(1,))
    assert message in refused.messages("error")
    assert ("Tokenizing" in refused.messages("notice")) == (changes == {})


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
