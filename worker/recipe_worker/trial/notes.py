import json
import os
import time
from pathlib import Path


class Notes:
    """One file for each rank and topic, in the run's folder. They also show whether the nodes share that folder."""

    def __init__(self) -> None:
        self.rank, self.world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self._folder = Path(os.environ["RECIPE_RUN_DIR"], "trial")
        self._folder.mkdir(exist_ok=True)

    def path(self, rank: int, topic: str) -> Path:
        return self._folder / f"{rank}.{topic}.json"

    def write(self, topic: str, **facts: object) -> None:
        path = self.path(self.rank, topic)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(facts), encoding="utf-8")
        draft.replace(path)

    def wait_for_all(self, topic: str, seconds: float) -> list[int]:
        """The ranks whose note has not appeared in that time."""
        deadline = time.monotonic() + seconds
        while True:
            # NFS may answer a listing from its cache, until this machine changes the folder itself.
            self.write("waiting")
            names = set(os.listdir(self._folder))
            unseen = [rank for rank in range(self.world_size) if self.path(rank, topic).name not in names]
            if not unseen or time.monotonic() > deadline:
                return unseen
            time.sleep(0.2)

    def read(self, rank: int, topic: str) -> dict[str, object]:
        return json.loads(self.path(rank, topic).read_text(encoding="utf-8"))
