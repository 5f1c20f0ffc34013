"""Other people's Llamas for `gpu.py`, all in one loop: fp32 weights under bf16 autocast, clipping and fused AdamW."""

from functools import partial
from importlib.util import find_spec
from unittest import mock

import torch


def steps(config):
    """Each installed peer's name, and a function that takes one optimizer step with it."""
    peers = [
        ("Transformers, plain", "transformers", transformers_llama),
        ("Transformers, torch.compile", "transformers", partial(transformers_llama, compiled=True)),
        ("Transformers with Liger", "liger_kernel", partial(transformers_llama, liger=True)),
        ("torchtitan, compiled", "torchtitan", torchtitan_llama),
    ]
    for name, package, build in peers:
        if find_spec(package):
            torch.compiler.reset()
            yield name, training_step(*build(config["model"]), config)


def training_step(llama, loss_of, config):
    data = config["data"]
    tokens = torch.randint(
        config["model"]["vocab_size"], (data["global_batch_size"], data["seq_length"]), device="cuda"
    )
    batches, adamw = tokens.split(data["micro_batch_size"]), torch.optim.AdamW(llama.parameters(), lr=3e-4, fused=True)

    def step():
        for batch in batches:
            with torch.autocast("cuda", torch.bfloat16):
                loss = loss_of(batch)
            (loss / len(batches)).backward()
        torch.nn.utils.clip_grad_norm_(llama.parameters(), 1.0)
        adamw.step()
        adamw.zero_grad()

    return step


def transformers_llama(model, compiled=False, liger=False):
    from transformers import LlamaConfig, LlamaForCausalLM
    from transformers.models.llama import modeling_llama

    shape = LlamaConfig(
        num_hidden_layers=model["num_layers"],
        intermediate_size=model["ffn_hidden_size"],
        num_key_value_heads=model["num_query_groups"],
        use_cache=False,
        **{key: model[key] for key in ("hidden_size", "num_attention_heads", "vocab_size")},
    )
    with torch.device("cuda"):
        llama = LlamaForCausalLM(shape)
    forward = torch.compile(llama) if compiled else llama
    if not liger:
        return llama, lambda batch: forward(batch, labels=batch).loss

    from liger_kernel.transformers import apply_liger_kernel_to_llama

    # Liger patches Transformers itself, which is undone so that the next size times the plain model again.
    original = dict(vars(modeling_llama))
    apply_liger_kernel_to_llama(model=llama)
    patched = dict(vars(modeling_llama))
    vars(modeling_llama).update(original)

    def loss_of(batch):
        with mock.patch.dict(vars(modeling_llama), patched):
            return llama(batch, labels=batch).loss

    return llama, loss_of


def torchtitan_llama(model):
    """Its model and loss, compiled by its own function, as its trainer runs them on one GPU."""
    from torchtitan.components.loss import cross_entropy_loss
    from torchtitan.config.job_config import Compile
    from torchtitan.models.llama3 import Transformer, TransformerModelArgs
    from torchtitan.models.llama3.infra.parallelize import apply_compile

    shape = TransformerModelArgs(
        dim=model["hidden_size"],
        n_layers=model["num_layers"],
        n_heads=model["num_attention_heads"],
        n_kv_heads=model["num_query_groups"],
        vocab_size=model["vocab_size"],
        max_seq_len=model["seq_length"],
        # It rounds the FFN's width, 8/3 of the hidden size, up to a multiple of this.
        multiple_of=model["ffn_hidden_size"],
    )
    with torch.device("cuda"), torch.no_grad():
        llama = Transformer(shape)
        llama.init_weights()
    apply_compile(llama, Compile(enable=True))
    loss = torch.compile(cross_entropy_loss)
    return llama, lambda batch: loss(llama(batch), batch.roll(-1, 1)) / batch.numel()
