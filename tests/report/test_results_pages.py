import importlib

from builders import ROOT


def test_the_results_pages_show_what_their_data_gives(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    pages = importlib.import_module("results_pages")
    for file in pages.PAGES:
        text = file.read_text()
        assert pages.BLOCK.search(text)
        assert pages.filled(text) == text, "Run scripts/results_pages.py"
