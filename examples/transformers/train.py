import torch
from transformers import AutoModelForCausalLM, Trainer, set_seed

from recipe_worker.transformers import RecipeCallback


def main(config):
    set_seed(0)
    rows = [torch.arange(first, first + 16) % config["model"].vocab_size for first in range(256)]
    data = [{"input_ids": row, "labels": row} for row in rows]
    trainer = Trainer(
        model=AutoModelForCausalLM.from_config(config["model"]),
        args=config["args"],
        train_dataset=data[16:],
        eval_dataset=data[:16],
        callbacks=[RecipeCallback()],
    )
    return trainer.train(resume_from_checkpoint=config["resume"]).metrics
