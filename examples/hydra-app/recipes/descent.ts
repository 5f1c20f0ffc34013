import { hydraRecipe } from "recipe-run";

/** A Hydra application that knows nothing of recipe. It reports nothing, so its exit code is its verdict. */
export default hydraRecipe({
  config: "conf/config.yaml",
  script: "app.py",
  resolvers: ["halve"],
  launcher: { nodes: "${trainer.num_nodes}" },
  resume: ["ckpt_path=${run:last_checkpoint}"],
  impact: { "trainer.num_nodes": "resources", user: "cosmetic" },
});
