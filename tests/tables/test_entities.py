"""Rows of one entity never lie on both sides of a split, and unrelated rows are not grouped."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from assessing import CASES, notices, prepared
from fedsiege.errors import UserError
from fedsiege.tables.entities import merged

CUSTOMERS = 200


def preparation(folder, bank, shop, **settings):
    bank.to_csv(folder / "bank.csv", index=False)
    shop.to_csv(folder / "shop.csv", index=False)
    return prepared(folder, **settings)


def ids_in_test(found, seed):
    return json.loads(found.partition(seed).arrays["test/ids"].tobytes())


def repeated(random, change):
    """Each customer has one to three rows, whose values differ by `change` standard deviations."""
    customer = random.permutation(np.arange(CUSTOMERS).repeat(random.integers(1, 4, CUSTOMERS)))
    values = random.normal(size=(CUSTOMERS, 9))[customer]
    values += change * random.normal(size=values.shape)
    columns = pd.DataFrame(values.round(4)).add_prefix("x").reset_index(names="id")
    bank = columns.iloc[:, :4].assign(y=random.integers(2, size=CUSTOMERS)[customer])
    return pd.Series(customer), bank, columns.drop(columns=["x0", "x1", "x2"])


def split_customers(found, customer, seeds):
    """How many customers have rows on both sides, in the worst of these splits."""
    counts = []
    for seed in seeds:
        is_tested = customer.index.astype(str).isin(ids_in_test(found, seed))
        counts.append(len(set(customer[is_tested]) & set(customer[~is_tested])))
    return max(counts)


@pytest.mark.parametrize("change", [0, 0.02, 0.1])
@pytest.mark.parametrize("folds", [None, 3])
def test_copies_and_near_copies_stay_on_one_side(tmp_path, change, folds):
    customer, bank, shop = repeated(np.random.default_rng([int(100 * change), folds or 0]), change)
    found = preparation(tmp_path, bank, shop, folds=folds)
    assert split_customers(found, customer, range(folds or 1)) == 0
    assert len(set(found.rows.groups)) > 0.9 * CUSTOMERS
    assert ("are near copies" if change else "are copies") in notices(found)
    unasked = preparation(tmp_path, bank, shop, folds=folds, independent_rows=True)
    assert split_customers(unasked, customer, [0]) > 20


@pytest.mark.parametrize("seed", range(5))
def test_merged_groups_are_the_smallest_that_split_neither_grouping(seed):
    draws = np.random.default_rng(seed).integers(60, size=(2, 50))
    first, second = (pd.factorize(draw)[0] for draw in draws)
    together = (first[:, None] == first) | (second[:, None] == second)
    for _ in range(6):
        together = together @ together
    groups = merged(first, second)
    np.testing.assert_array_equal(groups[:, None] == groups, together)


def test_a_given_group_and_the_found_entities_are_both_kept_whole(tmp_path):
    customer, bank, shop = repeated(np.random.default_rng(1), 0)
    found = preparation(
        tmp_path, bank.assign(branch=customer // 5), shop, group_by="branch", folds=3
    )
    assert split_customers(found, customer // 5, range(3)) == 0


def test_copies_in_one_partys_columns_are_enough(tmp_path):
    random = np.random.default_rng(0)
    customer, bank, shop = repeated(random, 0)
    bank[["x0", "x1", "x2"]] = random.normal(size=(len(bank), 3))
    found = preparation(tmp_path, bank, shop)
    assert split_customers(found, customer, [0]) == 0
    assert "in the columns of shop" in notices(found)


def test_an_oversampled_class_is_grouped_by_its_originals():
    rows = pd.read_csv(CASES / "repeated-rows/bank.csv").merge(
        pd.read_csv(CASES / "repeated-rows/shop.csv")
    )
    original = rows.set_index("id").pipe(lambda table: table.groupby(list(table)).ngroup())
    found = prepared("repeated-rows", folds=5)
    assert len(set(found.rows.groups)) == original.nunique() == 330
    assert split_customers(found, original, range(5)) == 0


@pytest.mark.parametrize("id", [["customer", "month"], ["month", "customer"]])
def test_the_entity_of_a_compound_id_is_never_its_period(id):
    found = prepared("customer-months", id=id, folds=5)
    assert '("customer") with another row, so they are taken as 120 entities' in notices(found)
    months = {name.split("\x1f")[id.index("month")] for name in ids_in_test(found, 0)}
    assert len(months) == 4


def test_the_entity_is_found_where_no_name_says_which_part_it_is(tmp_path):
    bank, shop = (pd.read_csv(CASES / f"customer-months/{name}.csv") for name in ("bank", "shop"))
    renamed = (t.rename(columns={"customer": "b", "month": "a"}) for t in (bank, shop))
    assert len(set(preparation(tmp_path, *renamed, id=["a", "b"]).rows.groups)) == 120
    one_column = (
        t.assign(id=t.pop("customer").astype(str) + t.pop("month").map("_{}".format))
        for t in (bank, shop)
    )
    assert "taken as 120 entities" in notices(preparation(tmp_path, *one_column))


def visits(random, customers, each):
    """Rows of one customer are alike, but too far apart to be near copies."""
    customer = np.arange(customers).repeat(each)
    values = random.normal(size=(customers, 6))[customer]
    values += 0.6 * random.normal(size=values.shape)
    table = pd.DataFrame(values).add_prefix("x").assign(y=customer % 2)
    return table, customer, np.tile(np.arange(each), customers)


def groups_of(folder, table, **ids):
    table = table.assign(**ids)
    bank, shop = table.drop(columns=["x3", "x4", "x5"]), table[[*ids, "x3", "x4", "x5"]]
    return preparation(folder, bank, shop, id=list(ids)).rows.groups


@pytest.mark.parametrize(
    "form",
    ["CUST-{:04}_2024-03-0{}", "{}.{}", "S{:03}V{}", "C{:04}20240{}", "{1}/{0}", "P{}_2024-{}"],
)
def test_the_entity_is_found_in_an_id_of_one_column(tmp_path, form):
    table, customer, visit = visits(np.random.default_rng(0), 60, 4)
    groups = groups_of(tmp_path, table, id=list(map(form.format, customer, visit + 1)))
    assert np.bincount(groups).tolist() == [4] * 60


def test_the_entity_is_found_in_an_id_of_several_columns(tmp_path):
    table, customer, visit = visits(np.random.default_rng(1), 15, 20)
    assert len(set(groups_of(tmp_path, table, subject=customer, trial=visit))) == 15
    table, customer, visit = visits(np.random.default_rng(2), 100, 4)
    four = {"site": customer % 4, "patient": customer // 4, "eye": visit % 2, "scan": visit // 2}
    assert len(set(groups_of(tmp_path, table, **four))) == 100
    assert len(set(groups_of(tmp_path, table, first_time_buyer=customer, month=visit))) == 100


def test_a_guest_account_does_not_hide_the_other_customers(tmp_path):
    table, customer, _ = visits(np.random.default_rng(3), 100, 4)
    groups = groups_of(tmp_path, table, customer=customer.clip(min=24), day=np.arange(400))
    assert (np.bincount(groups) == 4).sum() == 75


def test_a_few_rows_that_are_copied_many_times_are_copies(tmp_path):
    table = visits(np.random.default_rng(4), 20, 1)[0].loc[np.arange(20).repeat(30)]
    assert len(set(groups_of(tmp_path, table, id=np.arange(600)))) == 20


def test_under_time_an_entitys_earlier_rows_train_unless_it_is_the_group():
    settings = {"id": ["customer", "month"], "time": "month"}
    found = prepared("customer-months", **settings)
    assert len(found.partition().arrays["train/labels"]) == 360
    assert "earlier rows still train" in notices(found)
    with pytest.raises(UserError, match='only 0 rows with another "customer"'):
        prepared("customer-months", group_by="customer", **settings).partition()


@pytest.mark.parametrize(("rows", "columns", "values"), [(300, 4, 2), (2000, 6, 3), (3000, 8, 5)])
def test_rows_that_are_equal_by_chance_are_no_copies(tmp_path, rows, columns, values):
    random = np.random.default_rng(rows)
    skewed = random.geometric(0.6, size=(rows, columns)).clip(max=values)
    table = pd.DataFrame(skewed).add_prefix("x").rename_axis("id")
    assert table.duplicated().mean() > 0.3
    bank = table.iloc[:, :2].assign(y=random.integers(2, size=rows))
    found = preparation(tmp_path, bank.reset_index(), table.iloc[:, 2:].reset_index())
    assert found.rows.groups is None


def test_rows_that_share_only_a_rare_history_of_codes_are_no_near_copies(tmp_path):
    """As in a credit file: six codes that go together, and six amounts that are nearly one."""
    random = np.random.default_rng(0)
    histories = random.choice([-1, 0, 1], size=(1500, 6), p=[0.1, 0.8, 0.1]).cumsum(axis=1)
    amounts = random.lognormal(size=(1500, 1)) * random.normal(1, 0.03, size=(1500, 6))
    bank = pd.DataFrame(histories).add_prefix("code").assign(y=random.integers(2, size=1500))
    shop = pd.DataFrame(amounts).add_prefix("amount")
    tables = (table.reset_index(names="id") for table in (bank, shop))
    assert preparation(tmp_path, *tables).rows.groups is None


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "digits"])
def test_nothing_is_grouped_in_public_tables_of_unrelated_rows(tmp_path, name):
    table = getattr(datasets, f"load_{name}")(as_frame=True).frame.rename_axis("id")
    half = table.shape[1] // 2
    bank, shop = table.iloc[:, half:].reset_index(), table.iloc[:, :half].reset_index()
    assert preparation(tmp_path, bank, shop, label="target").rows.groups is None
