"""One module for each `reader` that a data set names in `settings/datasets.py`.

Each defines `read(path, downloads) -> Source`. `path` is the copy that the user gave, if any, and
`downloads` is a folder for whatever has to be fetched.
"""
