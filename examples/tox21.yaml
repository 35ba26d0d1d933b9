# Twelve toxicity assays with missing labels. The data is Tox21 from MoleculeNet: a CSV of SMILES.
task: graph
data:
  path: data/tox21.csv.gz
  split: scaffold
  skip_unreadable: true  # Newer releases of RDKit reject eight of its molecules.
model: {name: gine, virtual_node: true}
train: {duration: 30 epochs, batch_size: 64}
