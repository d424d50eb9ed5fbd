"""Writes trajectories.h: where PyTorch's optimizers go on the function in test_rules.c.

Run it with PyTorch installed: python make_trajectories.py > trajectories.h
"""
import torch
from torch import optim
from torch.optim import lr_scheduler

STEPS, EVERY = 60, 20
CASES = [
    ("sgd", "learning_rate=0.05", lambda p: optim.SGD(p, 0.05)),
    ("momentum", "", lambda p: optim.SGD(p, 0.01, momentum=0.9)),
    ("nesterov", "learning_rate=0.03 momentum=0.7",
     lambda p: optim.SGD(p, 0.03, momentum=0.7, nesterov=True)),
    ("adagrad", "learning_rate=0.2", lambda p: optim.Adagrad(p, 0.2)),
    ("rmsprop", "learning_rate=0.005", lambda p: optim.RMSprop(p, 0.005)),
    ("rmsprop", "decay=0.8 epsilon=0.1", lambda p: optim.RMSprop(p, 0.001, 0.8, 0.1)),
    ("adam", "", optim.Adam),
    ("adam", "learning_rate=0.02 beta1=0.6 beta2=0.9 epsilon=0.01",
     lambda p: optim.Adam(p, 0.02, (0.6, 0.9), 0.01)),
    ("adamw", "learning_rate=0.02", lambda p: optim.AdamW(p, 0.02)),
    ("adamw", "learning_rate=0.02 weight_decay=0.5",
     lambda p: optim.AdamW(p, 0.02, weight_decay=0.5)),
    ("sgd", "schedule=step decay_steps=25 decay_factor=0.3", lambda p: optim.SGD(p, 0.01),
     lambda o: lr_scheduler.StepLR(o, 25, 0.3)),
    ("sgd", "schedule=exponential decay_steps=1 decay_factor=0.97", lambda p: optim.SGD(p, 0.01),
     lambda o: lr_scheduler.ExponentialLR(o, 0.97)),
    ("adam", "learning_rate=0.02 schedule=cosine decay_steps=60 final_share=0.1",
     lambda p: optim.Adam(p, 0.02), lambda o: lr_scheduler.CosineAnnealingLR(o, 60, 0.002)),
]


def trajectory(make, schedule=None):
    w = torch.tensor([1.5, -0.7, 0.2], dtype=torch.float64, requires_grad=True)
    optimizer = make([w])
    scheduler = schedule and schedule(optimizer)
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        (torch.arange(1, 4) * w * w / 2 + torch.sin(w + w.roll(-1))).sum().backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
        if step % EVERY == 0:
            yield "{" + ", ".join(f"{value:.12g}" for value in w.tolist()) + "}"


print(f"/* Written by make_trajectories.py with PyTorch {torch.__version__}. */")
print("#pragma once\n")
print(f"enum {{ STEPS = {STEPS}, EVERY = {EVERY} }};\n")
print("static const struct {\n    const char *name, *options;")
print("    double points[STEPS / EVERY][3];\n} trajectories[] = {")
for name, options, *recipe in CASES:
    print(f'    {{"{name}", "{options}", {{{", ".join(trajectory(*recipe))}}}}},')
print("};")
