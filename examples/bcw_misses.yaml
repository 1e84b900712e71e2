# The three-party cells whose published values lie below all of our 20 seeds, over 200 seeds.
kind: vertical
dataset: bcw
parties: 3
activation: [elu, relu]
attacks: [{name: sign_flip, c: 0.1}]
attackers: [A, B]
seeds: 200
