"""Real rows with the opposite meaning, which pass any check of single inputs."""

from functools import lru_cache

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from fedsiege.study.attacks import ClusterSwap
from fedsiege.vertical.attacks import View, on_share
from fedsiege.vertical.tables import Table


@lru_cache(maxsize=32)
def clusters(table: Table) -> tuple[Tensor, Tensor]:
    """The two centers of the party's rows, and the real row nearest to each, [2, feature]."""
    rows = table.sample().flatten(1)
    values = rows.cpu().double()
    # Starting from both ends of the widest direction needs no random numbers.
    centered = values - values.mean(dim=0)
    along = centered @ torch.linalg.svd(centered[:512], full_matrices=False).Vh[0]
    order = along.argsort(stable=True)
    ends = torch.stack([values[half].mean(dim=0) for half in order.tensor_split(2)])
    centers = torch.from_numpy(kmeans2(values.numpy(), ends.numpy(), 20, minit="matrix")[0])
    return centers.to(rows), rows[torch.cdist(centers, values).argmin(dim=1).to(rows.device)]


def attack(inputs: Tensor, view: View, settings: ClusterSwap) -> Tensor:
    centers, typical = clusters(view.training_table)
    first, second = ((inputs.flatten(2) - center).square().sum(dim=2) for center in centers)
    swapped = torch.where((first < second).unsqueeze(2), typical[1], typical[0])
    return on_share(settings.share, swapped.view(inputs.shape), inputs, view)
