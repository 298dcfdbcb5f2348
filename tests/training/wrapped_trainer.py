"""What `test_distributed.py` has a launcher start: a user's own Trainer."""

import json
import os
import sys
from pathlib import Path

from transformers import Trainer, TrainingArguments

import debiasqa
from tests import tiny

if __name__ == "__main__":
    train, test, out = map(Path, sys.argv[1:])
    wrapped = debiasqa.wrap(tiny.model(), tiny.tokenizer(), train=train, plugins="lm,groupdro", max_length=64)
    trainer = Trainer(
        wrapped.model,
        TrainingArguments(out / "trainer", use_cpu=True, per_device_train_batch_size=4, num_train_epochs=1),
        train_dataset=wrapped.dataset,
        data_collator=wrapped.collator,
        compute_metrics=wrapped.compute_metrics,
        callbacks=[wrapped.callback],
    )
    trainer.train()
    f1 = trainer.evaluate(wrapped.eval_dataset(test))["eval_f1"]
    wrapped.save(out / "run", eval=test)
    state = {name: tensor.tolist() for name, tensor in wrapped.model.hooked.stack.saved_state().items()}
    (out / f"{os.environ['RANK']}.json").write_text(json.dumps({"state": state, "f1": f1}))
