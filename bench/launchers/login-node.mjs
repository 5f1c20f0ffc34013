// The part of launchers.bench.mjs that runs on the test cluster's login node, which is the only place where submitit can submit.
import { compare, launchersProject } from "./project.mjs";

const python = (name) => `/run/opt/${name}/bin/python`;
const { recipe, nemoRun, submitit } = launchersProject({
  pythons: { nemoRun: python("nemo-run"), submitit: python("submitit") },
});

await compare(
  "submitting on the login node",
  {
    recipe: () => recipe("run", "job", "lr=0.01", "--on", "lab", "--detach"),
    submitit: () => submitit("submit"),
    "NeMo-Run": () => nemoRun("submit"),
  },
  { rounds: 15, atMost: 1 },
);
await compare(
  "a status on the login node",
  {
    recipe: () => recipe("status", "latest"),
    submitit: () => submitit("status"),
    "NeMo-Run": () => nemoRun("status"),
  },
  { shows: /pending/i },
);
