import { checkpointLayout, defineRecipe, finiteLoss, optimizerGroups, pythonScript, stepCounts } from "recipe-run";

/** A Lightning script, which reads its config from the file named on its command line. */
export default defineRecipe({
  task: pythonScript("train.py"),
  config: {
    model: { width: 64, lr: 0.01, weight_decay: 0.1, schedule_steps: "${trainer.max_steps}" },
    trainer: { max_steps: 12, val_check_interval: 8, accumulate_grad_batches: 2, devices: 1, num_nodes: 1 },
    checkpoint: { dirpath: "${run:dir}/checkpoints", monitor: "val_loss", save_top_k: 2, save_last: true },
    ckpt_path: "${run:last_checkpoint}",
  },
  launcher: { nodes: "${trainer.num_nodes}", nproc_per_node: "${trainer.devices}" },
  callbacks: [optimizerGroups(), stepCounts(), finiteLoss(), checkpointLayout({ layout: "files" })],
  impact: { "model.width": "checkpoint", "checkpoint.*": "resources" },
});
