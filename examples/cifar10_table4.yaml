# CC-VFed's Table 4 at the paper's scale. It needs a GPU, and downloads CIFAR-10.
# To use a copy of your own:  dataset: {name: cifar10, path: cifar-10-python.tar.gz}
kind: vertical
dataset: cifar10
parties: 2
attacks: [none, random, permutation, sign_flip, {name: sign_flip, c: 0.1}]
attackers: [A, B]
defenses: [none, {name: cc_vfed, threshold: null, history: false}]
seeds: 1
