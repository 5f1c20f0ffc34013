"""The four everyday actions with NeMo-Run. Each is a process of its own, as each of recipe's commands is."""

import json
import sys
from pathlib import Path

import nemo_run as run
from work import train


def slurm(tunnel: run.SSHTunnel | run.LocalTunnel) -> run.SlurmExecutor:
    return run.SlurmExecutor(
        account="lab",
        tunnel=tunnel,
        packager=run.GitArchivePackager(),
        additional_parameters={"hold": True},
        poll_estimated_start_time=False,
    )


def launch(executor: run.Executor, detach: bool) -> None:
    with run.Experiment("job") as experiment:
        experiment.add(task, executor=executor)
        experiment.run(detach=detach)


task = run.Partial(train, lr=0.1, steps=10)
task.lr = 0.01
match sys.argv[1:]:
    case ["configure"]:
        print(task)
    case ["run"]:
        launch(run.LocalExecutor(), detach=False)
    case ["submit"]:
        launch(slurm(run.LocalTunnel(job_dir=str(Path.home() / ".nemo_run/experiments"))), detach=True)
    case ["submit", ssh]:
        launch(slurm(run.SSHTunnel(**json.loads(ssh))), detach=True)
    case ["status"]:
        print(run.Experiment.from_title("job").status(return_dict=True))
