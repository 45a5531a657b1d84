"""An ordinary script for Hugging Face's Trainer."""

import os

import torch
from pacing import pace, show
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainingArguments,
)

torch.manual_seed(0)
config = BertConfig(
    vocab_size=20,
    hidden_size=8,
    num_hidden_layers=1,
    num_attention_heads=1,
    intermediate_size=8,
)
model = BertForSequenceClassification(config)
model.register_forward_hook(lambda *_: pace())
data = [{"input_ids": ids, "labels": ids[0] % 2} for ids in torch.randint(20, (120, 4))]
arguments = TrainingArguments(
    "output",
    learning_rate=0.01 * (1 + int(os.environ.get("SLURM_ARRAY_TASK_ID", "0"))),
    num_train_epochs=12,
    per_device_train_batch_size=4,
    save_strategy="no",
    use_cpu=True,
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=data)
output = trainer.train()
if trainer.is_world_process_zero():
    show(model, output.global_step)
