# pFedDef and its five baselines on 8 x 8 digits:  fedsiege run examples/pfeddef_digits.yaml --out out
kind: personalized
dataset: digits
clients: 10
methods: [local, fedavg, fedem, local_adv, fat, pfeddef]
seeds: 3
