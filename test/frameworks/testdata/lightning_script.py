"""An ordinary Lightning script under Hydra, which gives each run a directory named by the time."""

import os
from typing import Any

import hydra
import pytorch_lightning as pl
import torch
from pacing import pace, show
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(pl.LightningModule):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.network = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        pace()
        return nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.hparams.rate)


@hydra.main(version_base="1.3")
def main(config: Any) -> None:
    pl.seed_everything(0)
    points = torch.randn(120, 4)
    data = TensorDataset(points, (points.norm(dim=1) > 2).long())
    model = Classifier(0.01 * (1 + int(os.environ.get("SLURM_ARRAY_TASK_ID", "0"))))
    trainer = pl.Trainer(
        max_epochs=12, devices=config.devices, enable_progress_bar=False
    )
    trainer.fit(model, DataLoader(data, batch_size=4, shuffle=True))
    if trainer.is_global_zero:
        show(model, trainer.global_step)


main()
