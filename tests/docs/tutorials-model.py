"""Puts a tiny, untrained chat Llama into a Hugging Face cache, under a published model's name: CACHE NAME."""

import sys
from pathlib import Path

import tokenizers
import torch
import transformers

SYSTEM = "You are a helpful AI assistant"
TEMPLATE = (
    "{% for message in [{'role': 'system', 'content': '" + SYSTEM + "'}] + messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
COMMIT = "0" * 40

cache, name = sys.argv[1:]
repository = Path(cache, "models--" + name.replace("/", "--"))
(repository / "refs").mkdir(parents=True)
(repository / "refs/main").write_text(COMMIT)
snapshot = repository / "snapshots" / COMMIT

# It knows the commonest words, so that a conversation is about as many tokens as with the real tokenizer.
pieces = tokenizers.ByteLevelBPETokenizer()
texts = [SYSTEM, "system\nuser\nassistant", "Please switch turn on off the in"]
pieces.train_from_iterator(texts, min_frequency=1, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False)
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()), eos_token="<|im_end|>", chat_template=TEMPLATE
)
tokenizer.save_pretrained(snapshot)

torch.manual_seed(0)
config = transformers.LlamaConfig(
    num_hidden_layers=1,
    hidden_size=16,
    intermediate_size=32,
    num_attention_heads=2,
    num_key_value_heads=1,
    vocab_size=len(tokenizer),
    tie_word_embeddings=True,
    eos_token_id=tokenizer.eos_token_id,
)
transformers.LlamaForCausalLM(config).save_pretrained(snapshot)
