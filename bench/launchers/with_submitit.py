"""The four everyday actions with submitit. Each is a process of its own, as each of recipe's commands is."""

import sys
from pathlib import Path

import submitit
from work import train

FOLDER = Path("submitit")
arguments = {"lr": 0.1, "steps": 10} | {"lr": 0.01}


def executor(cluster: str) -> submitit.AutoExecutor:
    made = submitit.AutoExecutor(FOLDER, cluster=cluster)
    made.update_parameters(timeout_min=10, slurm_additional_parameters={"hold": True})
    return made


match sys.argv[1:]:
    case ["configure"]:
        executor("local")
        print(arguments)
    case ["run"]:
        executor("local").submit(train, **arguments).result()
    case ["submit"]:
        (FOLDER / "latest").write_text(executor("slurm").submit(train, **arguments).job_id)
    case ["status"]:
        print(submitit.SlurmJob(FOLDER, (FOLDER / "latest").read_text()).state)
