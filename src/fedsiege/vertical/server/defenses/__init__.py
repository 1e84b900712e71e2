"""One module for each defense in `settings/vertical/defenses.py`.

Each defines `build(settings, setup) -> Defense`.
"""
