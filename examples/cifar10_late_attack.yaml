# Does CC-VFed fare better on reduced CIFAR-10 if the attack starts once most rows are classified
# correctly, as in the paper? About 10 core-minutes.
kind: vertical
dataset: {name: cifar10, train_rows: 10000, test_rows: 2000}
network: {name: resnet, blocks: 1}
attacks: [random, {name: sign_flip, c: 0.1}]
attackers: [B]
defenses: [none, {name: cc_vfed, threshold: null, history: false}]
training: {epochs: 13, clean_epochs: 8, milestones: [6]}
seeds: [100, 101]
