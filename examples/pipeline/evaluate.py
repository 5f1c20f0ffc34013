"""Scores an exported model on one sentence."""

import math

import torch
from transformers import AutoModelForCausalLM


def main(model: str, text: str) -> float:
    tokens = torch.tensor([list(text.encode())])
    with torch.no_grad():
        loss = AutoModelForCausalLM.from_pretrained(model)(tokens, labels=tokens).loss.item()
    print(f"{loss / math.log(2):.2f} bits for each byte")
    return loss
