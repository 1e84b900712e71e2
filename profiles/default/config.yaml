# The planner decides what is done, from the keys in the store, so Snakemake's own triggers are off.
rerun-triggers: [mtime]
# That goes for its marks on killed jobs too.
ignore-incomplete: true
# Snakemake's lock would block the rerun after a kill. The workflow takes a file lock instead.
nolock: true
keep-going: true
scheduler: greedy
quiet: [host, reason]
