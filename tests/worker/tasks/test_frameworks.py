"""The examples' tests cover the usual path through both callbacks. These cover the rest."""

import os
import signal
import socket

import pytest
import torch

MODULE = """
    import json, signal, sys
    import pytorch_lightning as pl
    import torch
    from recipe_worker import Reporter
    from recipe_worker.lightning import RecipeCallback

    class Module(pl.LightningModule):
        def __init__(self, signal_at=None):
            super().__init__()
            self.net, self.signal_at = torch.nn.Linear(1, 1), signal_at

        def training_step(self, batch):
            if self.global_step == self.signal_at and self.global_rank == self.trainer.world_size - 1:
                signal.raise_signal(signal.SIGTERM)
            return self.net(batch).sum() * 0 + batch.mean()

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2)]

    def fit(module, ckpt_path=None, **options):
        trainer = pl.Trainer(accelerator="cpu", logger=False, callbacks=[RecipeCallback()], **options)
        data = torch.utils.data.DataLoader(torch.arange(10.0)[:, None])
        trainer.fit(module, data, ckpt_path=ckpt_path)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.long
def test_lightning_starts_its_own_ranks_in_node_mode_and_all_stop_when_one_gets_term(run):
    run.script(MODULE + "\n    fit(Module(2), devices=2, max_epochs=2); print('went on')", launcher={"mode": "node"})
    slurm = {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "train", "SLURM_PROCID": "0"}
    run.finish(code=75, **slurm, NODE_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    start, *steps, saved, end = run.events()
    assert (start["world_size"], start["max_steps"], start["scheduler_steps"]) == (2, 10, 10)
    assert [event["step"] for event in steps] == [1, 2, 3]
    assert (saved["step"], saved["path"]) == (3, "checkpoints/last-stopped.ckpt")
    assert (end["step"], end["reason"]) == (3, "SIGTERM")
    assert "went on" not in run.stdout


@pytest.mark.long
def test_lightning_resumes_from_a_stop_and_refuses_to_start_over(run):
    options = "max_epochs=2, accumulate_grad_batches=4"
    run.script(MODULE + f"\n    fit(Module(1), {options})").finish(code=75)
    assert [event["loss"] for event in run.events("step")] == [1.5, 5.5]

    attempts = f"""
    try:
        fit(Module(), {options})
    except Exception as error:
        print(error)
    fit(Module(), Reporter().last_checkpoint, {options})
    """
    run.script(MODULE + attempts).finish()
    assert "this attempt would start from step 0, though the run has the checkpoint" in run.stdout
    assert [event["step"] for event in run.events("step")] == [3, 4, 5, 6]
    assert [event["loss"] for event in run.events("step")][1:] == [1.5, 5.5, 8.5]
    assert os.listdir(run.dir / "checkpoints") == []


@pytest.mark.long
def test_ranks_whose_trainer_is_not_distributed_are_refused(run):
    both = """
    import transformers
    import recipe_worker.transformers
    try:
        fit(Module(), max_steps=1)
    except Exception as error:
        print(error)
    callbacks = [recipe_worker.transformers.RecipeCallback()]
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    args = transformers.TrainingArguments("out", max_steps=1)
    transformers.Trainer(torch.nn.Linear(1, 1), args, train_dataset=[{}], callbacks=callbacks).train()
    """
    run.script(MODULE + both).finish(code=1, WORLD_SIZE="2", RANK="0", LOCAL_RANK="0", CUDA_VISIBLE_DEVICES="")
    refusal = "2 ranks were started, but the Trainer is not distributed."
    assert f"{refusal} Set its devices and num_nodes" in run.stdout
    assert run.error == f"{refusal} On CPUs, set use_cpu=True in TrainingArguments"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.long
def test_outside_recipe_the_callbacks_change_nothing(tmp_path, monkeypatch):
    import lightning.pytorch as pl
    import transformers
    from lightning.pytorch.demos import BoringModel

    import recipe_worker.lightning
    import recipe_worker.transformers

    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGUSR1)
    callbacks = [recipe_worker.lightning.RecipeCallback()]
    trainer = pl.Trainer(max_steps=2, accelerator="cpu", logger=False, enable_checkpointing=False, callbacks=callbacks)
    trainer.fit(BoringModel())
    assert trainer.global_step == 2 and "save_checkpoint" not in vars(trainer)

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=4, n_embd=4, n_layer=1, n_head=1))
    args = transformers.TrainingArguments(".", max_steps=2, save_strategy="no", report_to="none", use_cpu=True)
    data = [{"input_ids": torch.arange(4), "labels": torch.arange(4)}]
    callbacks = [recipe_worker.transformers.RecipeCallback()]
    assert transformers.Trainer(model, args, train_dataset=data, callbacks=callbacks).train().global_step == 2
    assert args.logging_nan_inf_filter
    assert (os.listdir(), signal.getsignal(signal.SIGUSR1)) == ([], handler)
