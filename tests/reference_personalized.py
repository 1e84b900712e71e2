"""pFedDef in plain PyTorch: a loop over clients and components, one ordinary module each.

It shares no arithmetic with the package. The tests hold the stacked trainer to it, and the
benchmark uses it as its baseline.
"""

from copy import deepcopy

import torch
from torch import nn
from torch.nn import functional


class Classifier(nn.Sequential):
    def __init__(self, name, channels, side, classes):
        if name == "mlp":
            inputs = channels * side * side
            layers = [nn.Flatten(), nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, classes)]
        else:
            layers = []
            for a, b in ((channels, 16), (16, 32), (32, 64)):
                layers += [nn.Conv2d(a, b, 3, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU()]
            layers += [nn.Flatten(), nn.Linear(64 * (side // 8) ** 2, classes)]
        super().__init__(*layers)

    def forward(self, x):
        """For gray images, the means of the authors' three channel constants."""
        mean, std = (0.4914 + 0.4822 + 0.4465) / 3, (0.2023 + 0.1994 + 0.2010) / 3
        return super().forward((x - mean) / std)


def weights_of(model):
    return {name: v for name, v in model.state_dict().items() if v.is_floating_point()}


def average(models, shares):
    states = [weights_of(model) for model in models]
    return {
        name: sum(share * state[name] for share, state in zip(shares, states, strict=True))
        for name in states[0]
    }


def l2_pgd(model, x, labels, epsilon, steps, sign=1):
    """`model` gives logits or log-probabilities. A `sign` of -1 aims at the labels."""

    def length(t):
        return t.flatten(1).norm(dim=1).clamp_min(1e-30).view(-1, 1, 1, 1)

    noise = torch.randn_like(x)
    reach = torch.rand(len(x), 1, 1, 1) ** (1 / x[0].numel())
    adversarial = (x + epsilon * reach * noise / length(noise)).clamp(0, 1)
    for _ in range(steps):
        adversarial.requires_grad_()
        loss = functional.cross_entropy(model(adversarial), labels)
        (gradient,) = torch.autograd.grad(loss, adversarial)
        change = (
            adversarial.detach() + sign * 2.5 * epsilon / steps * gradient / length(gradient) - x
        )
        adversarial = (x + change * (epsilon / length(change)).clamp(max=1)).clamp(0, 1)
    return adversarial


class Client:
    def __init__(self, images, labels, components, training):
        self.images, self.labels, self.inputs = images, labels, images
        self.models = deepcopy(components)
        self.pi = torch.full((len(components),), 1 / len(components), dtype=images.dtype)
        self.batch = training.batch_size
        self.optimizers = [
            torch.optim.SGD(
                model.parameters(),
                training.learning_rate,
                training.momentum,
                weight_decay=training.weight_decay,
            )
            for model in self.models
        ]
        stops = [training.rounds // 2, 3 * (training.rounds // 4)]
        self.schedules = [torch.optim.lr_scheduler.MultiStepLR(o, stops) for o in self.optimizers]

    def classifier(self, prediction="mixture"):
        for model in self.models:
            model.eval()
        if len(self.models) == 1:
            return self.models[0]
        if prediction == "average":
            merged = deepcopy(self.models[0])
            merged.load_state_dict(average(self.models, self.pi), strict=False)
            return merged
        pairs = list(zip(self.pi, self.models, strict=True))
        return lambda x: sum(pi * model(x).softmax(dim=1) for pi, model in pairs).log()

    def train(self, shuffle):
        """`shuffle(component)` gives the order of this client's images."""
        q = torch.ones(1, len(self.labels))
        if len(self.models) > 1:
            with torch.no_grad():
                losses = [
                    functional.cross_entropy(
                        model.eval()(self.images), self.labels, reduction="none"
                    )
                    for model in self.models
                ]
            q = (self.pi.log()[:, None] - torch.stack(losses)).softmax(dim=0)
            self.pi = q.mean(dim=1)
        for m, (model, optimizer) in enumerate(zip(self.models, self.optimizers, strict=True)):
            model.train()
            batches = shuffle(m).split(self.batch)
            for rows in [b for b in batches if len(b) == self.batch] or batches:
                outputs = model(self.inputs[rows])
                losses = functional.cross_entropy(outputs, self.labels[rows], reduction="none")
                optimizer.zero_grad()
                (q[m, rows] * losses).mean().backward()
                optimizer.step()
            self.schedules[m].step()


def aggregate(clients):
    total = sum(len(client.labels) for client in clients)
    for m in range(len(clients[0].models)):
        merged = average([c.models[m] for c in clients], [len(c.labels) / total for c in clients])
        for client in clients:
            client.models[m].load_state_dict(merged, strict=False)


def transfer_matrix(classifiers, images, labels):
    """How often victim v gives attacker a's images their labels, [a, v]."""
    with torch.no_grad():
        return torch.tensor(
            [
                [(victim(x).argmax(dim=1) == y).double().mean() for victim in classifiers]
                for x, y in zip(images, labels, strict=True)
            ]
        )
