"""Files as users bring them: each is read rightly, or refused with its cause."""

import bz2
import gzip
import lzma
import re
import shutil
import unicodedata
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from assessing import CASES, encoders, notices, prepared, readings, study_of
from fedsiege.errors import UserError
from fedsiege.tables import delimited, join, limits
from fedsiege.tables.frames import from_frame


def features(preparation, party=1):
    return preparation.partition(whole=True).arrays[f"train/party{party}"]


def table(case, name):
    return pd.read_csv(CASES / case / name, dtype=str, keep_default_na=False)


def saved(frame, file):
    if file.suffix == ".parquet":
        frame.to_parquet(file)
    elif file.suffix == ".xlsx":
        frame.to_excel(file, index=False)
    else:
        frame.to_csv(file, index=False)
    return file


def test_a_typed_number_keeps_its_value_beside_text_with_decimal_commas(tmp_path):
    shop = pd.read_excel(CASES / "typed-decimals/shop.xlsx", dtype={"t": str})
    parquet = {"path": saved(shop, tmp_path / "shop.parquet"), "decimal": ","}
    for source in ("shop.xlsx", parquet):
        found = encoders(prepared("typed-decimals", source))
        assert found["z"].median == pytest.approx(shop.z.median())
        assert found["t"].median == pytest.approx(shop.t.str.replace(",", ".").map(float).median())


@pytest.mark.parametrize("dtype", ["bool", "boolean", "int8", "float32", "category", "str"])
def test_a_boolean_gives_the_same_features_in_any_type(tmp_path, dtype):
    ids = table("label-blanks", "shop.csv")[["id"]]
    member = pd.Series(ids.index % 3 == 0)
    plain = saved(ids.assign(member=member), tmp_path / "shop.csv")
    typed = saved(ids.assign(member=member.astype(dtype)), tmp_path / "shop.parquet")
    np.testing.assert_array_equal(*(features(prepared("label-blanks", f)) for f in (plain, typed)))


def test_an_id_can_be_the_index_of_a_parquet_file(tmp_path):
    shop = pd.read_csv(CASES / "label-blanks/shop.csv", index_col="id")
    indexed = prepared("label-blanks", saved(shop, tmp_path / "shop.parquet"))
    np.testing.assert_array_equal(features(indexed), features(prepared("label-blanks")))


@pytest.mark.parametrize(
    ("bank", "shop"), [("bank.csv", "shop.parquet"), ("bank_short.csv", "shop_decimal.parquet")]
)
def test_whole_numbers_in_a_typed_column_match_their_digits(bank, shop):
    assert prepared("parquet-numeric-ids", shop, bank).known().sum(axis=0).tolist() == [400, 400]


def test_a_decimal_column_gives_the_features_of_its_text(tmp_path):
    shop = table("label-blanks", "shop.csv")
    typed = saved(shop.map(Decimal), tmp_path / "shop.parquet")
    np.testing.assert_array_equal(
        features(prepared("label-blanks", typed)), features(prepared("label-blanks"))
    )


def test_the_time_of_day_is_a_feature():
    found = prepared("hour-of-day")
    assert readings(found)["ordered_at"].startswith("date and time of day")
    hours = pd.to_datetime(table("hour-of-day", "shop.csv").ordered_at).dt.hour.to_numpy()
    correlations = np.corrcoef(np.cos(2 * np.pi * hours / 24), features(found).T)[0, 1:]
    assert abs(correlations).max() > 0.98


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_moment_keeps_its_local_date_and_hour(tmp_path, suffix):
    shop = table("hour-of-day", "shop.csv")
    in_tokyo = pd.to_datetime(shop.ordered_at).dt.tz_localize("Asia/Tokyo")
    zoned = saved(shop.assign(ordered_at=in_tokyo), tmp_path / f"shop{suffix}")
    np.testing.assert_array_equal(
        features(prepared("hour-of-day", zoned)), features(prepared("hour-of-day"))
    )


def test_accents_match_in_either_unicode_form():
    assert not table("accented-ids", "shop.csv").id.isin(table("accented-ids", "bank.csv").id).any()
    assert prepared("accented-ids").known().all()


def test_ids_that_differ_in_punctuation_are_refused_until_the_user_says_what_they_are():
    with pytest.raises(UserError, match=r'such as "[\d+ ]+" in .*bank.csv and ".*-.*" in .*shop'):
        prepared("phone-ids")
    assert prepared("phone-ids", similar_ids="same").known().all()
    assert prepared("phone-ids", similar_ids="different").known()[:, 1].mean() < 0.2


@pytest.mark.parametrize(
    "respell",
    [str.upper, lambda id: id.replace("-", " "), lambda id: id.replace("-", "-00")],
    ids=["case", "space", "zeros"],
)
def test_other_spellings_of_an_id_lose_no_row_in_silence(tmp_path, respell):
    shop = table("accented-ids", "shop.csv")
    composed = shop.id.map(lambda id: unicodedata.normalize("NFC", id))
    file = saved(
        shop.assign(id=composed.mask(shop.index < 9, composed.map(respell))), tmp_path / "s.csv"
    )
    with pytest.raises(UserError, match="9 of the IDs differ"):
        prepared("accented-ids", file)
    assert prepared("accented-ids", file, similar_ids="same").known().all()


def test_rows_are_not_matched_by_position_against_their_ids():
    with pytest.raises(UserError, match=r"same IDs in different orders.* --id id"):
        prepared("position-misaligned", id=[], align="position")


@pytest.mark.parametrize(("shop", "line"), [("shop.csv", 101), ("shop_two.csv", 21)])
def test_an_open_quote_is_refused_with_its_line(shop, line):
    lines = (CASES / "open-quote" / shop).read_text().splitlines()
    assert '"' in lines[line - 1]
    with pytest.raises(UserError, match=f"{shop}, line {line}: a quote opens here"):
        prepared("open-quote", shop)


def test_a_cell_may_hold_line_breaks(tmp_path):
    shop = table("label-blanks", "shop.csv")
    addresses = saved(
        shop.assign(address="12 Main St\nFlat 2, Leeds, West Yorkshire, UK, Europe"),
        tmp_path / "shop.csv",
    )
    assert prepared("label-blanks", addresses).known().all()


def test_rows_with_no_label_are_left_out_and_counted():
    found = prepared("label-blanks")
    assert len(found.labels.codes) == 388
    assert '"y" is missing in 12 rows' in notices(found)


def test_missing_applies_to_the_label_and_an_undeclared_code_gets_a_notice():
    declared = prepared("label-code", task="regression", missing={"y": -200})
    assert (len(declared.labels.codes), declared.labels.codes.min() > -200) == (376, True)
    assert '--missing "y=-200"' in notices(prepared("label-code", task="regression"))
    words = prepared("label-code", bank="unknown/bank.csv", missing=["unknown"])
    assert words.labels.classes == ["no", "yes"]
    undeclared = prepared("label-code", bank="unknown/bank.csv")
    assert '--missing "y=unknown"' in notices(undeclared)


@pytest.mark.parametrize(
    ("bank", "pair"), [("bank.csv", '"yes" and "yes."'), ("bank_true_1.csv", '"1" and "True"')]
)
def test_two_spellings_of_a_label_are_refused_until_the_user_says_what_they_are(bank, pair):
    with pytest.raises(UserError, match=re.escape(pair)):
        prepared("label-spellings", bank=bank)
    same = prepared("label-spellings", bank=bank, similar_labels="same")
    clean = prepared("label-spellings", bank="bank_clean.csv")
    np.testing.assert_array_equal(same.labels.codes, clean.labels.codes)
    assert (
        len(prepared("label-spellings", bank=bank, similar_labels="different").labels.classes) == 4
    )


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_a_compressed_file_is_read_within_the_limit_on_its_unpacked_size(
    tmp_path, monkeypatch, suffix
):
    content = gzip.decompress((CASES / "gzip/shop.csv.gz").read_bytes())
    (tmp_path / "shop.csv").write_bytes(content)
    file = tmp_path / f"shop.csv.{suffix}"
    if suffix == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("export/shop.csv", content + b"\n" * 99_000)
    else:
        module = {"gz": gzip, "bz2": bz2, "xz": lzma}[suffix]
        file.write_bytes(module.compress(content + b"\n" * 99_000))
    plain = prepared("gzip", tmp_path / "shop.csv")
    np.testing.assert_array_equal(features(prepared("gzip", file)), features(plain))
    monkeypatch.setattr(limits, "MAX_BYTES", 90_000)
    with pytest.raises(UserError, match="over 90,000 bytes unpacked"):
        prepared("gzip", file)
    file.write_bytes(file.read_bytes()[:-99])
    with pytest.raises(UserError, match=f"shop.csv.{suffix}: cannot be unpacked"):
        prepared("gzip", file)


def test_a_code_of_digits_and_letters_is_left_out():
    assert '"voucher" is free text or a code, and is left out' in notices(prepared("ticket-codes"))


def test_a_link_is_read_by_its_own_suffix_and_stays_in_the_study(tmp_path):
    shutil.copytree(CASES / "symlinked-data", tmp_path, dirs_exist_ok=True)
    (tmp_path / "shop.parquet").symlink_to("blobs/4ee623")
    study = study_of(tmp_path / "out", tmp_path / "bank.csv", tmp_path / "shop.parquet")
    assert study["dataset"]["files"]["shop"] == "../shop.parquet"


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
def test_too_many_cells_are_refused_before_any_is_parsed(tmp_path, monkeypatch, line_end):
    (tmp_path / "shop.csv").write_bytes(
        line_end.join(["id,a,b,c,d", *(f"{row},1,2,3,4" for row in range(999))]).encode()
    )
    monkeypatch.setattr(limits, "MAX_CELLS", 4000)
    monkeypatch.setattr(delimited, "_packed", lambda *_: pytest.fail("The cells were parsed."))
    with pytest.raises(UserError, match=r"shop\.csv: has over 4,000 cells"):
        prepared("gzip", bank=tmp_path / "shop.csv", shop="shop.csv.gz")


def test_too_many_seeds_are_refused_before_any_file_is_read(tmp_path):
    for name in ("bank", "shop"):
        (tmp_path / f"{name}.csv").write_text("Reading this would give another error.")
    with pytest.raises(UserError, match=r"--seeds: .*10000"):
        study_of(tmp_path / "out", tmp_path / "bank.csv", tmp_path / "shop.csv", seeds=10_001)


def test_columns_sort_naturally(tmp_path):
    ids, random = table("label-blanks", "shop.csv")[["id"]], np.random.default_rng(0)
    shop = ids.assign(**{name: random.normal(size=len(ids)) for name in ("t10", "t2", "T1")})
    found = readings(prepared("label-blanks", saved(shop, tmp_path / "shop.csv")))
    assert list(found)[-3:] == ["T1", "t2", "t10"]


def with_column(tmp_path, name, party="shop", *, cells, suffix=".csv"):
    """The case label-spellings with one more column in a party's file."""
    frame = table("label-spellings", "bank_clean.csv" if party == "bank" else "shop.csv")
    frame[name] = pd.Series([cells[row % len(cells)] for row in frame.index])
    return {"bank": "bank_clean.csv", party: saved(frame, tmp_path / f"{party}{suffix}")}


@pytest.mark.parametrize("format", ["%m.%Y", "%m-%Y", "%m/%Y", "%Y%m"])
def test_a_split_by_month_tests_the_latest_months(tmp_path, format):
    months = pd.period_range("2023-07", periods=8, freq="M").strftime(format)
    files = with_column(tmp_path, "month", "bank", cells=months)
    assert (
        prepared("label-spellings", time="month", **files).partition().facts.tested_from
        == months[6]
    )


@pytest.mark.parametrize("blank", ["-", "missing", "9999"])
def test_a_row_with_no_time_does_not_train_in_silence(tmp_path, blank):
    files = with_column(tmp_path, "day", "bank", cells=["2024-01-05", "2024-02-05", blank])
    with pytest.raises(UserError, match='line 4, column "day": the time is blank'):
        prepared("label-spellings", time="day", missing={"day": 9999}, **files).partition()


def test_years_of_two_digits_keep_their_order(tmp_path):
    births = pd.date_range("1941-03-15", "2004-01-01", periods=97).normalize()
    short, long = (
        features(
            prepared("label-spellings", **with_column(tmp_path, "born", cells=births.strftime(f)))
        )
        for f in ("%d/%m/%y", "%d/%m/%Y")
    )
    np.testing.assert_array_equal(short, long)


def test_a_column_of_lists_is_read_as_its_text(tmp_path):
    files = with_column(tmp_path, "tags", suffix=".parquet", cells=[["a"], ["a", "b"], None])
    assert readings(prepared("label-spellings", **files))["tags"] == "category, with 3 values"


def test_a_long_id_is_exact_as_a_decimal_and_refused_once_a_workbook_has_rounded_it(tmp_path):
    bank, shop = table("label-spellings", "bank_clean.csv"), table("label-spellings", "shop.csv")
    files = {"bank": saved(bank.assign(id="9" * 28 + bank.id), tmp_path / "bank.csv")}
    exact = shop.assign(id=("9" * 28 + shop.id).map(Decimal))
    assert prepared("", saved(exact, tmp_path / "shop.parquet"), **files).known().all()
    with pytest.raises(UserError, match="which has rounded it"):
        prepared("", saved(exact.astype({"id": float}), tmp_path / "shop.xlsx"), **files)


@pytest.mark.parametrize("name", ["bank.parquet", "bank.xlsx", "bank.parquet.gzip"])
def test_a_typed_moment_matches_its_text_at_midnight_too(tmp_path, name):
    bank, shop = table("label-spellings", "bank_clean.csv"), table("label-spellings", "shop.csv")
    moments = pd.date_range("2024-01-01", periods=400, freq="6h")
    typed = saved(bank.assign(id=moments), tmp_path / name.removesuffix(".gzip"))
    written = saved(shop.assign(id=moments), tmp_path / "shop.csv")
    assert prepared("", written, typed.rename(tmp_path / name)).known().all()


def test_binary_ids_stay_apart(tmp_path):
    ids = [(2**31 + 257 * row).to_bytes(4) for row in range(400)]
    bank, shop = (
        saved(table("label-spellings", f"{name}.csv").assign(id=ids), tmp_path / f"{name}.parquet")
        for name in ("bank_clean", "shop")
    )
    assert prepared("", shop, bank).known().sum() == 800


@pytest.mark.parametrize(
    "index", [[0, 1, 2, 0, 1, 2], [(0, 1), (0, 2), (1, 1), (1, 2), (2, 1), (2, 2)]]
)
def test_frames_whose_unnamed_indexes_disagree_are_not_matched_by_position(index):
    frame = pd.DataFrame({"a": 0.5}, pd.Index(index))
    with pytest.raises(UserError, match="same IDs in different orders"):
        join.by_position({"a": from_frame("a", frame), "b": from_frame("b", frame[::-1])})


@pytest.mark.parametrize("codes", [[-9999, -9999, -9998, -9998], [-9_999_999]])
def test_each_far_code_in_a_numeric_label_gets_a_notice(tmp_path, codes):
    bank = pd.read_csv(CASES / "label-code/bank.csv").query("y != -200")
    bank.iloc[: len(codes), -1] = codes
    said = notices(prepared("label-code", bank=saved(bank, tmp_path / "b.csv"), task="regression"))
    assert all(f'--missing "y={code}"' in said for code in codes)


@pytest.mark.parametrize("word", ["#VALUE!", "None", "NaT"])
def test_a_label_that_is_no_outcome_gets_a_notice(tmp_path, word):
    files = with_column(tmp_path, "y", "bank", cells=["yes", "no", "no", word])
    assert f'--missing "y={word}"' in notices(prepared("label-spellings", **files))


def test_an_invisible_character_makes_no_class(tmp_path):
    files = with_column(tmp_path, "y", "bank", cells=["yes", "no", "yes\u200b"])
    with pytest.raises(UserError, match="spellings of one class"):
        prepared("label-spellings", **files)
