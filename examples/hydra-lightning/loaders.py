import torch
import torch.distributed as dist
from torch.utils.data import TensorDataset


def wave(samples, seed):
    inputs = torch.randn(samples, 4, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs, inputs.sum(1, keepdim=True).sin())


class ResumableLoader:
    """Gives each rank its share of shuffled batches. Lightning saves and restores a loader that has a `state_dict`."""

    def __init__(self, dataset, batch_size):
        self.dataset, self.batch_size = dataset, batch_size
        self.rank, self.ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self.batches_given = 0

    def __len__(self):
        return len(self.dataset) // (self.batch_size * self.ranks)

    def __iter__(self):
        # The order follows from the epoch, so one counter is the whole state.
        epoch, first = divmod(self.batches_given, len(self))
        order = torch.randperm(len(self.dataset), generator=torch.Generator().manual_seed(epoch))
        for indices in order[self.rank :: self.ranks].split(self.batch_size)[first : len(self)]:
            self.batches_given += 1
            yield self.dataset[indices]

    def state_dict(self):
        return {"batches_given": self.batches_given}

    def load_state_dict(self, state):
        self.batches_given = state["batches_given"]
