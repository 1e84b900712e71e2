import pytest
import torch

from builders import cells, data_for
from fedsiege.streams import Stream
from fedsiege.study.attacks import ActiveAttack
from fedsiege.vertical.party import Feed

ALL = [attack.model_fields["name"].default for attack in ActiveAttack.__subclasses__()]
ROWS = torch.arange(64).expand(3, -1)


def sent(attack, dataset="bcw", epoch=5):
    """Party B's honest and sent inputs. Runs 0 and 2 attack, with different seeds."""
    (cell,) = cells(dataset=dataset, attacks=[attack], attackers="B")
    data = data_for(cell)
    table = data.train.tables[1]
    runs = [(cell.attack, 0), (None, 0), (cell.attack, 1)]
    return table[ROWS], Feed(table, data.input_range, "B", runs, (epoch, 10, True))(ROWS)


@pytest.mark.parametrize("dataset", ["bcw", "digits"])
@pytest.mark.parametrize("name", ALL)
def test_every_attack_changes_only_its_own_runs_and_only_once_started(name, dataset):
    attack = {"name": name, "start_epoch": 5}
    honest, attacked = sent(attack, dataset)
    assert [torch.equal(a, b) for a, b in zip(honest, attacked, strict=True)] == [0, 1, 0]
    assert torch.equal(attacked, sent(attack, dataset)[1])
    assert torch.equal(honest, sent(attack, dataset, epoch=4)[1])
    if dataset == "digits":
        assert 0 <= attacked.min() < attacked.max() <= 1


def test_the_flip_of_a_table_and_of_an_image():
    honest, attacked = sent({"name": "sign_flip", "c": 0.1})
    torch.testing.assert_close(attacked[0], -honest[0] / 10)
    honest, attacked = sent({"name": "sign_flip", "c": 0.1}, "digits")
    torch.testing.assert_close(attacked[0], 1 - honest[0] / 10)


def test_a_given_range_holds_for_honest_and_hostile_inputs():
    honest, attacked = sent({"name": "sign_flip", "c": 50}, {"name": "bcw", "input_range": [-1, 2]})
    assert (honest.min(), honest.max()) == (attacked[0].min(), attacked[0].max()) == (-1, 2)


def test_a_permutation_keeps_the_batchs_rows():
    honest, attacked = sent("permutation")
    assert sorted(attacked[0].tolist()) == sorted(honest[0].tolist())
    assert not torch.equal(attacked[0], attacked[2])


@pytest.mark.parametrize(("dataset", "mean", "std"), [("bcw", 0, 1), ("digits", 0.5, 12**-0.5)])
def test_random_inputs_have_the_papers_distribution(dataset, mean, std):
    _, attacked = sent("random", dataset)
    assert attacked[0].mean().item() == pytest.approx(mean, abs=0.1 * std)
    assert attacked[0].std().item() == pytest.approx(std, rel=0.1)


def test_a_stream_depends_on_seed_and_purpose_alone_and_never_repeats():
    def draws(seeds, purpose):
        stream = Stream(seeds, purpose)
        return torch.cat([stream.normal(size) for size in (10, 4000, 500, 9000, 3)], dim=1)

    mixed = draws([7, 3, 7], "a")
    assert torch.equal(mixed[1], draws([3], "a")[0])
    assert torch.equal(mixed[0], mixed[2])
    assert not torch.equal(mixed[1], draws([3], "b")[0])
    assert len(mixed[0].unique()) > 0.99 * mixed.shape[1]
