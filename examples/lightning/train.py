import json
import sys
from pathlib import Path

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from recipe_worker.lightning import RecipeCallback


class Regression(pl.LightningModule):
    def __init__(self, width, lr, weight_decay, schedule_steps):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(8, width), nn.GELU(), nn.Linear(width, 1))

    def training_step(self, batch):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch), sync_dist=True)

    def configure_optimizers(self):
        matrices = {"params": [p for p in self.parameters() if p.ndim > 1], "weight_decay": self.hparams.weight_decay}
        biases = {"params": [p for p in self.parameters() if p.ndim == 1], "weight_decay": 0.0}
        optimizer = torch.optim.AdamW([matrices, biases], lr=self.hparams.lr)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.hparams.schedule_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def loader(samples):
    inputs = torch.randn(samples, 8)
    return DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True).tanh()), batch_size=16)


if __name__ == "__main__":
    config = json.loads(Path(sys.argv[1]).read_text())
    pl.seed_everything(0)
    callbacks = [RecipeCallback(), pl.callbacks.ModelCheckpoint(**config["checkpoint"])]
    trainer = pl.Trainer(**config["trainer"], callbacks=callbacks, logger=False, enable_progress_bar=False)
    trainer.fit(Regression(**config["model"]), loader(2048), loader(64), ckpt_path=config["ckpt_path"])
