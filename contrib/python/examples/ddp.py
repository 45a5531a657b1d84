"""DistributedDataParallel with one Slurm task for each GPU, and a checkpoint format of its own.

gavel-srun --sizes 1,2,4,8 --ntasks=2 --gpus-per-task=1 -- python ddp.py

With --sizes, the global batch is at every size what it is on the two GPUs that were asked for.
"""

import argparse
import os
import subprocess

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from gavel_slurm import GavelIterator

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--output", default="weights.pt")
args = parser.parse_args()

# torchrun sets these variables. Under srun they come from Slurm's, anew in each run.
if "RANK" not in os.environ:
    nodes = subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()
    os.environ.setdefault("MASTER_ADDR", nodes[0])
    os.environ.setdefault("MASTER_PORT", str(20000 + int(os.environ["SLURM_JOB_ID"]) % 10000))
    os.environ["RANK"] = os.environ["SLURM_PROCID"]
    os.environ["WORLD_SIZE"] = os.environ.get("SLURM_NTASKS", "1")

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
dist.init_process_group("nccl" if device == "cuda" else "gloo")

torch.manual_seed(0)
points = torch.randn(4096, 16)
data = TensorDataset(points, (points.norm(dim=1) > 4).long())
network = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2))
model = nn.parallel.DistributedDataParallel(network.to(device))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
torch.manual_seed(dist.get_rank())  # Each rank drops other units.


def save(directory: str) -> None:
    if dist.get_rank() == 0:
        torch.save([model.state_dict(), optimizer.state_dict()], f"{directory}/state.pt")


def load(directory: str) -> None:
    weights, moments = torch.load(f"{directory}/state.pt", map_location="cpu")
    model.load_state_dict(weights)
    optimizer.load_state_dict(moments)


loader = DataLoader(data, batch_size=32, sampler=DistributedSampler(data), num_workers=1)
loader = GavelIterator(loader, load_checkpoint=load, save_checkpoint=save, accumulate=True)

for epoch in loader.epochs(args.epochs):
    loader.sampler.set_epoch(epoch)
    for parts in loader:
        optimizer.zero_grad()
        for inputs, labels in parts:  # There are several only on fewer GPUs than were asked for.
            loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
            loss.backward()
        optimizer.step()
    if dist.get_rank() == 0:
        print(f"epoch {epoch}: loss {loss.item():.4f}", flush=True)

if dist.get_rank() == 0:
    torch.save(network.state_dict(), args.output)
dist.destroy_process_group()
