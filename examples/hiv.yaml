# The published P-tensor network for HIV (Hands, Sun and Kondor, 2024). The data is MoleculeNet's CSV of SMILES.
task: graph
data:
  path: data/hiv.csv.gz
  targets: HIV_active
  split: scaffold
  skip_unreadable: true  # Newer releases of RDKit reject seven of its molecules.
model: {name: ptensors, width: 64, layers: 2, max_cycle: 6, pooling: mean, dropout: 0.5}
optimizer: {name: adam, lr: 1.0e-4, sam: asam}
schedule: constant
train: {duration: 150 epochs, batch_size: 256}
