"""Fits a small network to a wave, as an ordinary Hydra and Lightning program."""

import logging

import hydra
import lightning as L
import torch
from loaders import wave
from torch import nn
from torch.utils.data import DataLoader

log = logging.getLogger(__name__)


class WaveModel(L.LightningModule):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.net = nn.Sequential(nn.Linear(4, config.width), nn.GELU(), nn.Linear(config.width, 1))

    def loss(self, batch):
        inputs, targets = batch
        return nn.functional.mse_loss(self.net(inputs), targets)

    def training_step(self, batch):
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val/loss", self.loss(batch), sync_dist=True)

    def test_step(self, batch):
        self.log("test/loss", self.loss(batch), sync_dist=True)

    def configure_optimizers(self):
        optimizer = hydra.utils.instantiate(self.config.optimizer, self.parameters())
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.config.trainer.max_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def train_dataloader(self):
        return hydra.utils.instantiate(self.config.loader)(wave(self.config.samples, seed=1))

    def val_dataloader(self):
        return DataLoader(wave(64, seed=2), batch_size=32)

    def test_dataloader(self):
        return DataLoader(wave(64, seed=3), batch_size=32)


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(config):
    L.seed_everything(config.seed)
    model, trainer = WaveModel(config), hydra.utils.instantiate(config.trainer, _convert_="all")
    trainer.fit(model)
    loss = float(trainer.callback_metrics["val/loss"])
    trainer.test(model)
    log.info("The last validation loss was %.4f", loss)
    return loss


if __name__ == "__main__":
    main()
