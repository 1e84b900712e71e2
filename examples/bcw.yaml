# CC-VFed's Table 3 over five seeds:  fedsiege run examples/bcw.yaml --out out
kind: vertical
dataset: bcw
parties: 2
attacks: [none, random, permutation, sign_flip, {name: sign_flip, c: 0.1, label: weak flip}]
attackers: [A, B]
defenses: [none, cc_vfed]
seeds: 5
