"""Writes the synthetic files of docs/tutorial.md. No row describes a real person."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).resolve().parents[1] / "examples" / "tutorial"
KNOWN, NEW = 1200, 60


def customers(count: int, random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A default depends on strain, which the bank sees, and on haste, which the shop sees."""
    strain, haste = random.normal(size=(2, count))
    ids = [f"{number:05d}" for number in range(1, count + 1)]

    def noisy(signal: np.ndarray) -> np.ndarray:
        return signal + 0.5 * random.normal(size=count)

    bank = {
        "customer_id": ids,
        "income": (42_000 * np.exp(-0.3 * noisy(strain))).round(-2).astype(int),
        "debt_share": (1 / (1 + np.exp(1 - noisy(strain)))).round(2),
        "housing": np.where(noisy(strain) > 0, "rents", "owns"),
        "defaulted": np.where(
            1.6 * strain + haste + random.logistic(size=count) > 1.6, "yes", "no"
        ),
    }
    shop = {
        "customer_id": ids,
        "orders": random.poisson(6 * np.exp(0.4 * noisy(haste))),
        "basket": (35 * np.exp(0.3 * noisy(haste))).round(2),
        "pays": np.select([noisy(haste) > 0.6, random.random(count) < 0.1], ["later", ""], "card"),
    }
    return pd.DataFrame(bank), pd.DataFrame(shop)


def main() -> None:
    bank, shop = customers(KNOWN + NEW, np.random.default_rng(0))
    FOLDER.mkdir(exist_ok=True)
    bank[:KNOWN].to_csv(FOLDER / "bank.csv", index=False)
    shop[:KNOWN].sample(frac=0.9, random_state=0).to_csv(FOLDER / "shop.csv", index=False)
    bank[KNOWN:].drop(columns="defaulted").to_csv(FOLDER / "bank_new.csv", index=False)
    shop[KNOWN:].to_csv(FOLDER / "shop_new.csv", index=False)


if __name__ == "__main__":
    main()
