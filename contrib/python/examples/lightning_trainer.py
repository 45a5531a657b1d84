"""Lightning. The script knows nothing of Gavel, and the wrapper's adapter does the rest.

gavel-srun --gpus=1 -- python lightning_trainer.py
"""

import argparse

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()


class Classifier(pl.LightningModule):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        inputs, labels = batch
        return nn.functional.cross_entropy(self.network(inputs), labels)

    def on_train_epoch_end(self) -> None:
        print(f"epoch {self.current_epoch}: step {self.global_step}", flush=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


pl.seed_everything(0)
points = torch.randn(4096, 16)
data = TensorDataset(points, (points.norm(dim=1) > 4).long())
trainer = pl.Trainer(max_epochs=args.epochs, enable_progress_bar=False)
trainer.fit(Classifier(), DataLoader(data, batch_size=64, shuffle=True, num_workers=2))
