"""Model folders of Transformers' Llama, Qwen2 and Qwen3."""
