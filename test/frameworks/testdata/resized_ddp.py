"""DistributedDataParallel with one Slurm task for each GPU, and nothing random in the model."""

import os

import torch
import torch.distributed as dist
from gavel_slurm import GavelIterator
from journal import note, show
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

os.environ["MASTER_PORT"] = str(20000 + int(os.environ["SLURM_JOB_ID"]))
rank, ranks = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
dist.init_process_group("gloo", rank=rank, world_size=ranks)

torch.manual_seed(0)
points = torch.randn(44, 4)
data = TensorDataset(points, (points.norm(dim=1) > 2).long(), torch.arange(44))
network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

loader = DataLoader(data, batch_size=4, sampler=DistributedSampler(data))
loader = GavelIterator(loader, state=[model, optimizer, schedule], accumulate=True)
for epoch in loader.epochs(10):
    loader.sampler.set_epoch(epoch)
    for parts in loader:
        optimizer.zero_grad()
        for inputs, labels, numbers in parts:
            note(loader.step, numbers)
            nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    schedule.step()
if rank == 0:
    show(model)
dist.destroy_process_group()
