dataset: bcw
network: {hidden: 4}
defenses: [audit]
training: {epochs: 4}
compute: {checkpoint_seconds: 0}
