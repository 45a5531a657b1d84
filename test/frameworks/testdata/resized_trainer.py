"""An ordinary script for Trainer, with no dropout. A sample's first token is its number."""

import torch
from journal import note, show
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainingArguments,
)

torch.manual_seed(0)
config = BertConfig(
    vocab_size=44,
    hidden_size=8,
    num_hidden_layers=1,
    num_attention_heads=1,
    intermediate_size=8,
    max_position_embeddings=4,
    hidden_dropout_prob=0,
    attention_probs_dropout_prob=0,
)
model = BertForSequenceClassification(config)
model.bert.embeddings.word_embeddings.register_forward_pre_hook(
    lambda _, inputs: note(trainer.state.global_step, inputs[0][:, 0])
)
tokens = torch.randint(44, (44, 4))
tokens[:, 0] = torch.arange(44)
arguments = TrainingArguments(
    "output",
    optim="sgd",
    learning_rate=0.1,
    num_train_epochs=10,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    save_strategy="no",
    use_cpu=True,
    disable_tqdm=True,
)
data = [{"input_ids": ids, "labels": ids[1] % 2} for ids in tokens]
trainer = Trainer(model, arguments, train_dataset=data)
trainer.train()
if trainer.is_world_process_zero():
    show(model)
