"""Plain PyTorch. The three marked lines are all that Gavel needs.

gavel-srun --gpus=1 -- python plain.py
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from gavel_slurm import GavelIterator  # 1

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--output", default="weights.pt")
args = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
points = torch.randn(4096, 16)
data = TensorDataset(points, (points.norm(dim=1) > 4).long())
model = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.9)

loader = DataLoader(data, batch_size=64, shuffle=True, num_workers=2)
loader = GavelIterator(loader, state=[model, optimizer, schedule])  # 2

for epoch in loader.epochs(args.epochs):  # 3: was range(args.epochs)
    for inputs, labels in loader:
        loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    schedule.step()
    print(f"epoch {epoch}: loss {loss.item():.4f}", flush=True)

torch.save(model.state_dict(), args.output)
