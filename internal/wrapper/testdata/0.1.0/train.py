"""The program that wrote the checkpoints in this sample. It sums the items of three epochs."""

import os
import time

from gavel_slurm import GavelIterator


class Total:
    value = 0

    def state_dict(self) -> int:
        return self.value

    def load_state_dict(self, value: int) -> None:
        self.value = value


if os.environ["GAVEL_GPU_TYPE"] == "k80":
    raise SystemExit("out of memory")

total = Total()
items = GavelIterator(range(40), state=[total])
for epoch in items.epochs(3):
    for item in items:
        total.value += item
        time.sleep(float(os.environ.get("STEP_SECONDS", "0")))
    print(f"epoch {epoch}: total {total.value}")
