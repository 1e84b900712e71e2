# An attack, a defense and a party network, each from one file. See docs/extending.md.
dataset: bcw
network: {name: custom, file: shallow.py, embedding: 4}
attacks: [none, {name: custom, file: silence.py, options: {share: 0.5}}]
attackers: [B]
defenses: [none, {name: custom, file: clip.py, options: {bound: 2}}]
training: {epochs: 5}
seeds: 2
